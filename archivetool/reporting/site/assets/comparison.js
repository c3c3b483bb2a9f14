// The comparison page: selects one match, and zooms and pans both of its panes together.
"use strict";

{
  const MAX_ZOOM = 40;
  const form = document.getElementById("display");
  const pairs = [...document.querySelectorAll(".pair")];
  let panes, fullBox, box;

  const setBox = (x, y, width, height) => {
    box = { x, y, width, height };
    for (const pane of panes) pane.setAttribute("viewBox", [x, y, width, height]);
  };

  const zoomBy = (factor, anchor = { x: box.x + box.width / 2, y: box.y + box.height / 2 }) => {
    const width = Math.max(box.width / factor, fullBox[2] / MAX_ZOOM);
    if (width >= fullBox[2]) return setBox(...fullBox);
    const ratio = width / box.width;
    setBox(anchor.x + (box.x - anchor.x) * ratio, anchor.y + (box.y - anchor.y) * ratio, width, box.height * ratio);
  };

  const getCanvasPoint = (pane, event) =>
    new DOMPoint(event.clientX, event.clientY).matrixTransform(pane.getScreenCTM().inverse());

  const showSelectedPair = () => {
    if (panes?.length) setBox(...fullBox);
    const selected = pairs.find((pair) => `#${pair.dataset.name}` === location.hash) ?? pairs[0];
    for (const pair of pairs) pair.hidden = pair !== selected;
    for (const tab of document.querySelectorAll(".tabs a")) {
      tab.ariaCurrent = tab.hash === `#${selected.dataset.name}` ? "true" : null;
    }
    panes = [...selected.querySelectorAll(".panes svg")];
    form.hidden = !panes.length;
    if (panes.length) setBox(...(fullBox = panes[0].getAttribute("viewBox").split(/[ ,]/).map(Number)));
  };

  const applyDisplayOptions = () => {
    const main = form.closest("main");
    main.classList.toggle("fading", form.elements.mode.value === "fade");
    main.style.setProperty("--fade", form.elements.percent.value / 100);
    form.elements.percent.hidden = form.elements.mode.value !== "fade";
    for (const name of ["chain-lines", "wires"]) main.classList.toggle(`no-${name}`, !form.elements[name].checked);
  };

  for (const pane of document.querySelectorAll(".panes svg")) {
    pane.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        zoomBy(Math.exp(Math.min(Math.max(-event.deltaY, -120), 120) / 300), getCanvasPoint(pane, event));
      },
      { passive: false },
    );
    pane.onpointerdown = (event) => {
      const anchor = getCanvasPoint(pane, event);
      pane.setPointerCapture(event.pointerId);
      pane.onpointermove = (move) => {
        const point = getCanvasPoint(pane, move);
        setBox(box.x + anchor.x - point.x, box.y + anchor.y - point.y, box.width, box.height);
      };
    };
    pane.onlostpointercapture = () => (pane.onpointermove = null);
  }
  for (const button of form.querySelectorAll("[data-zoom]")) button.onclick = () => zoomBy(Number(button.dataset.zoom));
  form.oninput = applyDisplayOptions;
  addEventListener("hashchange", showSelectedPair);
  applyDisplayOptions();
  showSelectedPair();
}
