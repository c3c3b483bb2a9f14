// The gallery and the review queue. Only one page of cards exists at a time, and the state lives in
// the URL, so that Back restores it.
"use strict";

const PER_PAGE = 60;
const NEIGHBOURS = 500; // how far an object's page can step through this list, each way
const [KEY, ID, TITLE, SEARCH_TEXT, THUMBNAIL, LINE_COUNT, SPACING, LAID, FILTER_BITS, REVIEW_NOTES, DETAILS, TRACING] = Array(12).keys();
const getElement = (id) => document.getElementById(id);
const fields = getElement("controls").elements;
const reviewBit = Number(fields.only.querySelector("[value=review]")?.dataset.bit);
let searchTexts, filteredRows, page;

// Unicode does not decompose these letters into a base letter and an accent.
const PLAIN_LETTERS = { ł: "l", ø: "o", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", ς: "σ" };
const SPECIAL_LETTERS = new RegExp(`[${Object.keys(PLAIN_LETTERS).join("")}]`, "g");
const foldText = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .replace(SPECIAL_LETTERS, (letter) => PLAIN_LETTERS[letter]);
const getSource = (id) => id.slice(0, id.indexOf("/") + 1) || "/"; // "/" stands for single files

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children); // a string becomes text, never markup
  return element;
}

function filterRows() {
  // Punctuation separates words, as a shelfmark's slash is a hyphen in its file's name.
  const words = foldText(fields.q.value).split(/[\s\p{P}]+/u).filter(Boolean);
  const source = fields.source.value;
  const sourceLabel = `${source === "/" ? "Single files" : source} ×`;
  Object.assign(getElement("clear-source"), { hidden: !source, textContent: sourceLabel });
  const { value: only, dataset } = fields.only.selectedOptions[0] ?? fields.only.options[0];
  const bit = Number(dataset.bit);
  if (words.length) searchTexts ??= DATA.map((row) => foldText(`${row[ID]} ${row[TITLE]} ${row[SEARCH_TEXT]}`));
  const matchesFilter = (row) => (bit ? row[FILTER_BITS] & bit : row[REVIEW_NOTES].some(([code]) => code === only));
  filteredRows = DATA.filter(
    (row, index) =>
      (!only || matchesFilter(row)) &&
      (!source || getSource(row[ID]) === source) &&
      words.every((word) => searchTexts[index].includes(word)),
  );
  const column = { spacing: SPACING, laid: LAID }[fields.sort.value];
  if (column) filteredRows.sort((row, otherRow) => (row[column] ?? 1e9) - (otherRow[column] ?? 1e9));
}

function formatMeasurements(row) {
  if (row[LINE_COUNT] === null) return "";
  if (!row[LINE_COUNT]) return "No chain lines";
  const spacing = row[SPACING] ? `, ${row[SPACING].toFixed(1)} mm apart` : "";
  const laid = row[LAID] ? `\n${row[LAID].toFixed(1)} laid per 20 mm` : "";
  return `${row[LINE_COUNT]} line${row[LINE_COUNT] > 1 ? "s" : ""}${spacing}${laid}`;
}

const getPagePath = (key) => `objects/${key.slice(0, 2)}/${key}.html`;

function createCard(row, index) {
  const thumbnail = createElement(row[THUMBNAIL] ? "img" : "span", row[THUMBNAIL] ? "" : "blank");
  if (row[THUMBNAIL]) Object.assign(thumbnail, { loading: "lazy", alt: "", src: row[THUMBNAIL] });
  const text = createElement("span", "", createElement("b", "text", row[TITLE]), createElement("span", "quiet text", row[DETAILS] ?? formatMeasurements(row)));
  for (const [, message] of row[REVIEW_NOTES] ?? []) text.append(createElement("span", "concern text", message));
  if (row[FILTER_BITS] & reviewBit) text.append(createElement("span", "flag", "To review"));
  const element = createElement(row[KEY] ? "a" : "div", "card", thumbnail, text);
  if (row[TRACING]) {
    thumbnail.after(Object.assign(createElement("img", "tracing"), { loading: "lazy", alt: "Tracing", src: row[TRACING] }));
  }
  element.title = `${row[ID]}\n${row[SEARCH_TEXT]}`.trim();
  if (row[KEY]) {
    element.href = getPagePath(row[KEY]);
    element.onclick = () => {
      const nearbyRows = filteredRows.slice(Math.max(index - NEIGHBOURS, 0), index + NEIGHBOURS);
      const pages = nearbyRows.filter((row) => row[KEY]).map((row) => getPagePath(row[KEY]));
      sessionStorage.setItem("archivetool.list", JSON.stringify({ pages, back: location.href }));
    };
  }
  return element;
}

function renderPage(requestedPage) {
  const pages = Math.max(Math.ceil(filteredRows.length / PER_PAGE), 1);
  page = Math.min(Math.max(requestedPage, 1), pages);
  const first = (page - 1) * PER_PAGE;
  const rows = filteredRows.slice(first, first + PER_PAGE);
  getElement("list").replaceChildren(...rows.map((row, index) => createCard(row, first + index)));
  const [filteredCount, totalCount] = [filteredRows.length, DATA.length].map((number) => number.toLocaleString("en"));
  getElement("count").value = DATA.length ? `${filteredCount} of ${totalCount}` : "Nothing is here.";
  getElement("page").value = `Page ${page} of ${pages.toLocaleString("en")}`;
  getElement("pager").hidden = pages === 1;
  getElement("previous").disabled = page === 1;
  getElement("next").disabled = page === pages;
  const state = [...new FormData(getElement("controls")), ["page", page > 1 && page]];
  history.replaceState(null, "", `#${new URLSearchParams(state.filter(([, value]) => value))}`);
}

function restoreFromUrl() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const name of ["q", "only", "sort", "source"]) fields[name].value = state.get(name) ?? "";
  filterRows();
  renderPage(Number(state.get("page")) || 1);
}

getElement("controls").onsubmit = (event) => event.preventDefault();
getElement("controls").oninput = () => {
  filterRows();
  renderPage(1);
};
getElement("clear-source").onclick = () => {
  fields.source.value = "";
  getElement("controls").oninput();
};
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  getElement(id).onclick = () => {
    renderPage(page + step);
    scrollTo(0, 0);
  };
}
addEventListener("hashchange", restoreFromUrl);
restoreFromUrl();
