// The edits that are waiting: their list in the header, their download, and under `archivetool review`
// their upload. An edit is { id, content, lines, page, time, problem, isSaved }.
"use strict";

const waitingEdits = (() => {
  const rootUrl = new URL("..", document.currentScript.src);
  const frame = Object.assign(document.createElement("iframe"), { src: new URL("edits.html", rootUrl), hidden: true });
  const [panel, summary, list, errorText, downloadButton] = ["edits", "edit-count", "edit-list", "edit-error", "download"].map((id) =>
    document.getElementById(id),
  );
  const isServed = document.querySelector("meta[name=corrections-url]")?.content;
  const listeners = [];
  let edits = [];
  let isLoaded = false;
  let [lastRequestNumber, answeredRequestNumber] = [0, 0];
  let uploads = Promise.resolve();

  function showError(message) {
    Object.assign(errorText, { textContent: message, hidden: !message });
    if (message) [panel.hidden, panel.open] = [false, true];
  }

  function renderList() {
    const unsavedEdits = edits.filter((edit) => !edit.isSaved);
    summary.textContent = `${unsavedEdits.length} edit${unsavedEdits.length === 1 ? "" : "s"} waiting`;
    panel.hidden = !unsavedEdits.length && errorText.hidden;
    downloadButton.disabled = unsavedEdits.every((edit) => edit.problem);
    list.replaceChildren(
      ...unsavedEdits.map((edit) => {
        const item = document.createElement("li");
        const link = Object.assign(document.createElement("a"), { className: "text", textContent: edit.id });
        if (edit.page) link.href = new URL(edit.page, rootUrl);
        const button = Object.assign(document.createElement("button"), { textContent: "Discard", onclick: () => send(edit, true) });
        item.append(link, edit.problem ? ` Not in the download: ${edit.problem} ` : " ", button);
        return item;
      }),
    );
  }

  function send(edit, isRemoval = false) {
    frame.contentWindow.postMessage({ edit, isRemoval, requestNumber: ++lastRequestNumber }, "*");
  }

  // Uploads run in order, so that the last edit is the one that stays. `lines` of null withdraws.
  function upload({ id, content }, lines, onSuccess = () => {}) {
    uploads = uploads
      .then(async () => {
        const headers = { "Content-Type": "application/json" };
        const response = await fetch(isServed, { method: "POST", headers, body: JSON.stringify({ id, content, lines }), keepalive: true });
        if (!response.ok) throw new Error(await response.text());
        showError("");
        onSuccess();
      })
      .catch((error) => showError(`${id} was not saved: ${error.message}`));
  }

  function save(edit) {
    edits = [...edits.filter(({ id, content }) => id !== edit.id || content !== edit.content), edit];
    send(edit);
    const requestNumber = lastRequestNumber;
    const markSaved = () => requestNumber === lastRequestNumber && send({ ...edit, isSaved: true });
    if (isServed && !edit.problem) upload(edit, edit.lines, markSaved);
  }

  function discard(edit, originalLines) {
    send(edit, true);
    if (isServed) upload(edit, originalLines);
  }

  // As the Python writer does: text that could run as a formula gets an apostrophe.
  function formatCsvCell(text) {
    const guarded = /^'*[-=+@\t\r]/.test(text) ? `'${text}` : text;
    return /[",\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
  }

  downloadButton.onclick = () => {
    const rows = ["file,x0,y0,x1,y1,sha256,edited"];
    for (const { id, content, lines, time } of edits.filter((edit) => !edit.problem && !edit.isSaved)) {
      const cells = lines.map((endpoints) => endpoints.map((value) => value.toFixed(2)));
      for (const endpoints of cells.length ? cells : [["", "", "", ""]]) rows.push([formatCsvCell(id), ...endpoints, content, time].join());
    }
    const href = URL.createObjectURL(new Blob([`${rows.join("\r\n")}\r\n`], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
  };

  addEventListener("message", ({ source, data }) => {
    if (source !== frame.contentWindow) return;
    answeredRequestNumber = data.requestNumber ?? answeredRequestNumber;
    if (data.error) showError(`This browser cannot store edits, so download them before you leave the page: ${data.error}`);
    if (answeredRequestNumber < lastRequestNumber) return; // a newer state is on its way
    edits = (data.edits ?? edits).sort((first, second) => first.id.localeCompare(second.id));
    isLoaded = true;
    renderList();
    for (const listener of listeners) listener(edits);
  });
  document.body.append(frame);

  return {
    isServed,
    discard,
    subscribe(listener) {
      listeners.push(listener);
      if (isLoaded) listener(edits);
    },
    save,
  };
})();
