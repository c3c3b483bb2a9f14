// Stores the edits that are waiting, for every page. It runs in a hidden frame, because Firefox gives
// each file that is opened from disk a localStorage of its own. DATA holds the stored corrections.
"use strict";

const DIRECTORY = new URL(".", location).pathname;
const PREFIX = `archivetool.edit:${DIRECTORY}:`; // one item per edit, so that tabs cannot overwrite each other's
const TOLERANCE_PX = 0.011;

const getStorageKey = ({ id, content }) => `${PREFIX}${content}:${id}`;
const readEdits = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => JSON.parse(localStorage.getItem(key)));

function isApplied({ id, content, lines }) {
  const storedLines = DATA[content + (id.match(/\.p\d{4}$/)?.[0] ?? "")];
  const isStored = (line) => storedLines.some((stored) => stored.every((value, index) => Math.abs(value - line[index]) < TOLERANCE_PX));
  return storedLines?.length === lines.length && lines.every(isStored);
}

// Reports of release 0.2.0 kept all their edits in one item.
function migrateEdits() {
  const key = `archivetool.drafts:${DIRECTORY}`;
  for (const [id, { basis, lines }] of JSON.parse(localStorage.getItem(key)) ?? []) {
    const edit = { id, content: JSON.parse(basis)[0], lines };
    localStorage.setItem(getStorageKey(edit), JSON.stringify(edit));
  }
  localStorage.removeItem(key);
}

// Runs `change`, and sends the page all edits, or the reason why they cannot be stored.
function updateStorage(change = () => {}, requestNumber) {
  try {
    change();
    parent.postMessage({ edits: readEdits(), requestNumber }, "*");
  } catch (error) {
    parent.postMessage({ error: error.message, requestNumber }, "*");
  }
}

addEventListener("message", ({ source, data: { edit, isRemoval, requestNumber } }) => {
  if (source !== parent) return;
  const key = getStorageKey(edit);
  updateStorage(() => (isRemoval ? localStorage.removeItem(key) : localStorage.setItem(key, JSON.stringify(edit))), requestNumber);
});
addEventListener("storage", () => updateStorage());
updateStorage(() => {
  migrateEdits();
  for (const edit of readEdits().filter(isApplied)) localStorage.removeItem(getStorageKey(edit));
});
