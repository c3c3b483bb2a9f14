// An object's image: zoom, pan and overlays. All coordinates are pixels of the full-size image.
"use strict";

const getElement = (id) => document.getElementById(id);
const sheet = JSON.parse(getElement("data").textContent);
const viewer = getElement("viewer");
const MARGIN = 1.06;
const MAX_ZOOM = 60;
let centre, zoom;

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

function getImagePoint(event) {
  const point = new DOMPoint(event.clientX, event.clientY);
  const { x, y } = point.matrixTransform(viewer.getScreenCTM().inverse());
  return [x, y];
}

function setView(x, y, requestedZoom) {
  centre = [clamp(x, 0, sheet.width), clamp(y, 0, sheet.height)];
  zoom = clamp(requestedZoom, 0.5, MAX_ZOOM);
  const [width, height] = [sheet.width, sheet.height].map((side) => (side * MARGIN) / zoom);
  viewer.setAttribute("viewBox", [centre[0] - width / 2, centre[1] - height / 2, width, height]);
  viewer.style.setProperty("--px", `${1 / viewer.getScreenCTM().a}px`);
}

function zoomBy(factor, [x, y] = centre) {
  const ratio = zoom / clamp(zoom * factor, 0.5, MAX_ZOOM);
  setView(x + (centre[0] - x) * ratio, y + (centre[1] - y) * ratio, zoom / ratio);
}

// Follows one pointer until it is lifted.
function trackPointer(event, onMove, onEnd = () => {}) {
  viewer.setPointerCapture(event.pointerId);
  viewer.onpointermove = onMove;
  viewer.onlostpointercapture = () => {
    viewer.onpointermove = viewer.onlostpointercapture = null;
    onEnd();
  };
}

viewer.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  const anchor = getImagePoint(event);
  trackPointer(event, (move) => {
    const [x, y] = getImagePoint(move);
    setView(centre[0] + anchor[0] - x, centre[1] + anchor[1] - y, zoom);
  });
});
viewer.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    zoomBy(Math.exp(clamp(-event.deltaY, -120, 120) / 300), getImagePoint(event));
  },
  { passive: false },
);
getElement("zoom-in").onclick = () => zoomBy(1.6);
getElement("zoom-out").onclick = () => zoomBy(1 / 1.6);
getElement("fit").onclick = () => setView(sheet.width / 2, sheet.height / 2, 1);
getElement("fit").click();
new ResizeObserver(() => zoomBy(1)).observe(viewer);

// The chosen view and overlays are kept in the URL, by name, and carry over to the next object.
const viewSelect = getElement("view");
const checkboxes = [...document.querySelectorAll("[data-overlay]")];
const getLabel = (checkbox) => checkbox.parentElement.textContent;

function renderControls() {
  if (viewSelect) {
    getElement("picture").setAttribute("href", viewSelect.value);
    getElement("caption").textContent = viewSelect.selectedOptions[0].dataset.caption;
  }
  for (const checkbox of checkboxes) {
    const overlay = getElement(checkbox.dataset.overlay);
    // Masks have the master's size, so they are loaded on demand.
    if (checkbox.checked && overlay.dataset.picture) overlay.setAttribute("href", overlay.dataset.picture);
    overlay.classList.toggle("off", !checkbox.checked);
  }
  for (const link of document.querySelectorAll("#neighbours [href*='objects/']")) link.hash = location.hash;
}

function restoreControls() {
  const settings = new URLSearchParams(location.hash.slice(1));
  if (viewSelect) viewSelect.selectedIndex = Math.max([...viewSelect.options].findIndex((option) => option.text === settings.get("view")), 0);
  for (const checkbox of checkboxes) {
    checkbox.checked = settings.has(getLabel(checkbox)) ? settings.get(getLabel(checkbox)) === "on" : checkbox.defaultChecked;
  }
  renderControls();
}

document.querySelector(".stage .controls").addEventListener("change", ({ target }) => {
  const settings = new URLSearchParams(location.hash.slice(1));
  if (target === viewSelect) settings.set("view", target.selectedOptions[0].text);
  else settings.set(getLabel(target), target.checked ? "on" : "off");
  history.replaceState(null, "", `#${settings}`);
  renderControls();
});

// Previous and Next follow the list that linked to this page, or else the gallery. DATA holds the
// gallery's order.
const list = JSON.parse(sessionStorage.getItem("archivetool.list"));
const listIndex = list?.pages.indexOf(sheet.page) ?? -1;
const [previousPage, nextPage] =
  listIndex >= 0
    ? [-1, 1].map((step) => list.pages[listIndex + step])
    : (DATA[sheet.key] ?? []).map((key) => key && `objects/${key.slice(0, 2)}/${key}.html`);
for (const [textContent, href] of [
  ["‹ Previous", previousPage && `../../${previousPage}`],
  ["Back to the list", listIndex >= 0 ? list.back : "../../gallery.html"],
  ["Next ›", nextPage && `../../${nextPage}`],
]) {
  getElement("neighbours").append(Object.assign(document.createElement("a"), href && { textContent, href }));
}
restoreControls();
