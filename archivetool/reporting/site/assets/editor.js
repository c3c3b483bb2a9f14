// Correct the chain lines. Every change is stored at once, through `waitingEdits`.
"use strict";

const MIN_DRAWN_SCREEN_PX = 12; // a shorter stroke is a click
const isPressed = (id) => getElement(id).getAttribute("aria-pressed") === "true";
const setPressed = (id, down) => getElement(id).setAttribute("aria-pressed", down);
const undoStack = [];
let lines = structuredClone(sheet.endpoints);
let selectedIndex = -1;
let isWaiting = false; // whether this object has an edit, which may be a confirmation of its lines

const areEqual = (first, second) => JSON.stringify(first) === JSON.stringify(second);

// Applies the rules of `parse_user_segments`, with its limits.
function findProblem(candidate) {
  const { minCosine, minSeparationPx } = sheet.limits;
  const [x, y] = getDirection(candidate);
  const isCrossing = (endpoints) => Math.abs((endpoints[2] - endpoints[0]) * x + (endpoints[3] - endpoints[1]) * y) < minCosine * getLength(endpoints);
  if (candidate.some((endpoints) => getLength(endpoints) < minSeparationPx)) return "A line has no length. Delete it.";
  if (candidate.some(isCrossing)) return "Chain lines run side by side, and one of these does not.";
  const tooClose = measureIntervals(candidate).intervals.some((interval) => interval < minSeparationPx);
  return tooClose ? "Two lines lie on each other. Move or delete one." : "";
}

function renderEditor() {
  const editing = isPressed("edit");
  const hadFocus = viewer.contains(document.activeElement);
  if (editing) drawEditableLines(lines, selectedIndex);
  else drawStoredLines();
  if (hadFocus) (viewer.querySelector(".selected") ?? viewer).focus({ preventScroll: true });
  const problem = findProblem(lines);
  getElement("editor").hidden = !editing;
  Object.assign(getElement("problem"), { textContent: problem, hidden: !problem });
  getElement("confirm").disabled = isWaiting;
  getElement("reset").disabled = !isWaiting;
  getElement("delete").disabled = selectedIndex < 0;
  getElement("undo").disabled = !undoStack.length;
  getElement("withdraw").hidden = !(waitingEdits.isServed && sheet.isCorrected);
  getElement("download-hint").hidden = Boolean(waitingEdits.isServed);
  viewer.classList.toggle("adding", editing && isPressed("add"));
}

function saveDraft(isConfirmation = false) {
  const rounded = lines.map((endpoints) => endpoints.map((value) => Number(value.toFixed(2))));
  const edit = { id: sheet.id, content: sheet.content, page: sheet.page, lines: rounded, problem: findProblem(rounded), time: new Date().toISOString() };
  const wasWaiting = isWaiting;
  isWaiting = isConfirmation || !areEqual(lines, sheet.endpoints);
  if (isWaiting) waitingEdits.save(edit);
  else if (wasWaiting) waitingEdits.discard(edit, sheet.isCorrected ? sheet.endpoints : null);
  renderEditor();
}

// Shows the stored edit, which may come from an earlier visit or from another tab.
function loadDraft(edits) {
  const ownEdits = edits.filter(({ id }) => id === sheet.id);
  const edit = ownEdits.find(({ content }) => content === sheet.content);
  getElement("outdated-edit").hidden = ownEdits.every(({ content }) => content === sheet.content);
  getElement("saved").hidden = !edit?.isSaved;
  getElement("edit").disabled = false;
  if (!edit && isWaiting) return location.reload(); // it was discarded or applied elsewhere
  if (!edit || viewer.onpointermove) return;
  if (edit.lines.length !== lines.length) selectedIndex = -1;
  lines = structuredClone(edit.lines);
  const wasWaiting = isWaiting;
  isWaiting = true;
  if (wasWaiting) renderEditor();
  else setEditing(true);
}

// Records `before` on the undo stack if the lines changed, and saves the draft.
function commitChange(before) {
  if (areEqual(before, lines)) return renderEditor();
  undoStack.push(before);
  saveDraft();
}

function applyChange(edit) {
  const before = structuredClone(lines);
  edit();
  commitChange(before);
}

const clampToFrame = (endpoints) => endpoints.map((value, index) => clamp(value, 0, (index % 2 ? sheet.height : sheet.width) - 1));

// Clamps `offset` for both endpoints together, so that the line keeps its direction.
function translateLine(endpoints, offset) {
  const steps = [sheet.width, sheet.height].map((side, axis) => {
    const [low, high] = [Math.min(endpoints[axis], endpoints[axis + 2]), Math.max(endpoints[axis], endpoints[axis + 2])];
    return clamp(offset[axis], Math.min(-low, 0), Math.max(side - 1 - high, 0));
  });
  return endpoints.map((value, index) => value + steps[index % 2]);
}

// Returns a line through the point, parallel to the nearest of `otherLines`.
function createParallelLine([x, y], otherLines) {
  const [alongX, alongY] = getDirection(otherLines);
  const getSignedDistance = (endpoints) => (x - endpoints[0]) * alongY - (y - endpoints[1]) * alongX;
  const [nearest] = [...otherLines].sort((first, second) => Math.abs(getSignedDistance(first)) - Math.abs(getSignedDistance(second)));
  if (!nearest) return [x, 0, x, sheet.height - 1];
  const fraction = ((x - nearest[0]) * (nearest[2] - nearest[0]) + (y - nearest[1]) * (nearest[3] - nearest[1])) / getLength(nearest) ** 2;
  const foot = [0, 1].map((axis) => nearest[axis] + fraction * (nearest[axis + 2] - nearest[axis]));
  return nearest.map((value, index) => value + [x, y][index % 2] - foot[index % 2]);
}

function startEdit(event) {
  const adding = isPressed("add");
  const group = event.target.closest("[data-line]");
  if (event.button || !isPressed("edit") || !(adding || group)) return;
  event.stopImmediatePropagation(); // prevents panning
  event.preventDefault();
  viewer.focus();
  const [before, from] = [structuredClone(lines), getImagePoint(event)];
  const end = adding ? 2 : Number(event.target.dataset.end);
  selectedIndex = adding ? lines.push(clampToFrame([...from, ...from])) - 1 : Number(group.dataset.line);
  const original = [...lines[selectedIndex]];
  const handleMove = (move) => {
    const offset = getImagePoint(move).map((value, axis) => value - from[axis]);
    const reshaped = original.map((value, index) => value + (index - (index % 2) === end ? offset[index % 2] : 0));
    lines[selectedIndex] = Number.isNaN(end) ? translateLine(original, offset) : clampToFrame(reshaped);
    drawEditableLines(lines, selectedIndex);
  };
  trackPointer(event, handleMove, () => {
    if (adding && getLength(lines[selectedIndex]) * viewer.getScreenCTM().a < MIN_DRAWN_SCREEN_PX) {
      lines[selectedIndex] = clampToFrame(createParallelLine(from, before));
    }
    setPressed("add", false);
    commitChange(before);
  });
}

function setEditing(editing) {
  setPressed("edit", editing);
  const box = document.querySelector("[data-overlay=lines]");
  if (!box.checked) box.click();
  renderEditor();
}

viewer.addEventListener("pointerdown", startEdit, { capture: true });
getElement("edit").onclick = () => setEditing(!isPressed("edit"));
viewer.addEventListener("focusin", ({ target }) => {
  if (!target.dataset.line || Number(target.dataset.line) === selectedIndex) return;
  selectedIndex = Number(target.dataset.line);
  renderEditor();
});
getElement("confirm").onclick = () => saveDraft(true);
getElement("withdraw").onclick = () => {
  [lines, isWaiting, sheet.isCorrected] = [structuredClone(sheet.endpoints), false, false];
  waitingEdits.discard(sheet, null);
  getElement("withdrawn").hidden = false;
  setEditing(false);
};
getElement("add").onclick = () => {
  setPressed("add", !isPressed("add"));
  renderEditor();
};
getElement("delete").onclick = () =>
  applyChange(() => {
    lines.splice(selectedIndex, 1);
    selectedIndex = -1;
  });
getElement("reset").onclick = () => {
  undoStack.push(lines);
  [lines, selectedIndex] = [structuredClone(sheet.endpoints), -1];
  saveDraft();
};
getElement("undo").onclick = () => {
  [lines, selectedIndex] = [undoStack.pop(), -1];
  saveDraft();
};
addEventListener("keydown", (event) => {
  if (!isPressed("edit") || event.target.matches("select")) return;
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (step && selectedIndex >= 0) {
    const offset = step.map((value) => value * (event.shiftKey ? 10 : 1));
    applyChange(() => (lines[selectedIndex] = translateLine(lines[selectedIndex], offset)));
  } else if (event.key === "Delete" || event.key === "Backspace") getElement("delete").click();
  else if (event.key === "z" && (event.ctrlKey || event.metaKey)) getElement("undo").click();
  else return;
  event.preventDefault();
});

waitingEdits.subscribe(loadDraft);
renderEditor();
