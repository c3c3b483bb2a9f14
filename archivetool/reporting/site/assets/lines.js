// Draws chain lines over the image. A line's `endpoints` are [x0, y0, x1, y1].
"use strict";

const getMidpoint = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];
const getLength = ([x0, y0, x1, y1]) => Math.hypot(x1 - x0, y1 - y0);

// Returns the unit vector along the lines, down or to the right.
function getDirection(lines) {
  let [cosine, sine] = [0, 0];
  for (const [x0, y0, x1, y1] of lines) {
    cosine += (x1 - x0) ** 2 - (y1 - y0) ** 2; // doubled angles, so that the order of endpoints is irrelevant
    sine += 2 * (x1 - x0) * (y1 - y0);
  }
  const angle = lines.length ? Math.atan2(sine, cosine) / 2 : Math.PI / 2;
  const [x, y] = [Math.cos(angle), Math.sin(angle)];
  return y < -Math.abs(x) ? [-x, -y] : [x, y];
}

// Returns the lines in reading order, and the distances between them at the middle of the sheet.
function measureIntervals(lines) {
  const [x, y] = getDirection(lines);
  const projectAlong = (px, py) => px * x + py * y;
  const projectAcross = (px, py) => (px * y - py * x) * (y >= Math.abs(x) ? 1 : -1);
  const meanPosition = lines.reduce((sum, endpoints) => sum + projectAlong(...getMidpoint(endpoints)), 0) / lines.length;
  const offsets = lines.map(([x0, y0, x1, y1]) => {
    const fraction = (meanPosition - projectAlong(x0, y0)) / (projectAlong(x1 - x0, y1 - y0) || 1);
    return projectAcross(x0, y0) + fraction * projectAcross(x1 - x0, y1 - y0);
  });
  const order = [...lines.keys()].sort((first, second) => offsets[first] - offsets[second]);
  return { order, intervals: order.slice(1).map((lineIndex, index) => offsets[lineIndex] - offsets[order[index]]) };
}

function appendShape(parent, tag, attributes, text = "") {
  const element = document.createElementNS(viewer.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function drawLabels(lines, { order, intervals, labels }) {
  const medianInterval = [...intervals].sort((first, second) => first - second)[intervals.length >> 1];
  getElement("lines").style.setProperty("--max-label-size", `${(medianInterval || sheet.width) / 5.5}px`);
  order.forEach((lineIndex, index) => {
    const [x0, y0, x1, y1] = lines[lineIndex];
    const attributes = { x: x0 + (x1 - x0) * 0.06, y: y0 + (y1 - y0) * 0.06, class: "ordinal" };
    appendShape(getElement("lines"), "text", attributes, index + 1);
    if (index < intervals.length) {
      const [x, y] = getMidpoint([...getMidpoint(lines[lineIndex]), ...getMidpoint(lines[order[index + 1]])]);
      appendShape(getElement("lines"), "text", { x, y }, labels[index]);
    }
  });
}

function drawStoredLines() {
  getElement("lines").replaceChildren();
  for (const { polylines, endpoints, intervals, labels } of sheet.leaves) {
    for (const points of polylines) appendShape(getElement("lines"), "polyline", { points, class: "line" });
    drawLabels(endpoints, { order: [...endpoints.keys()], intervals, labels });
  }
}

function drawEditableLines(lines, selectedIndex) {
  getElement("lines").replaceChildren();
  lines.forEach((points, index) => {
    const group = appendShape(getElement("lines"), "g", { "data-line": index, tabindex: 0, role: "button", "aria-label": `Line ${index + 1}`, class: index === selectedIndex ? "selected" : "" });
    for (const kind of ["line", "grip"]) appendShape(group, "polyline", { points, class: kind });
    for (const end of [0, 2]) appendShape(group, "circle", { cx: points[end], cy: points[end + 1], "data-end": end });
  });
  const { order, intervals } = measureIntervals(lines);
  // These are measured in the image, without any correction of perspective.
  const labels = intervals.map((interval) => (sheet.pxPerMm ? `~${(interval / sheet.pxPerMm).toFixed(1)} mm` : `~${interval.toFixed(0)} px`));
  drawLabels(lines, { order, intervals, labels });
}
