// The files that a run was given, and those that it has made.

import { filePath, get, runPath, send } from "../api.js";
import { h, redraw } from "../dom.js";
import { size } from "../format.js";
import { Task, download } from "../parts/controls.js";
import { openDialog } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";

const MOST_PICTURES = 8;
const uploads = new Map();
let unasked = [];

/** What is known of an upload so far. All that one drawing lacks are asked for together. */
export function uploadOf(id) {
  if (!uploads.has(id)) {
    uploads.set(id, { name: "…" });
    if (unasked.push(id) === 1) queueMicrotask(askForUploads);
  }
  return uploads.get(id);
}

async function askForUploads() {
  const ids = unasked.splice(0, 100);
  if (unasked.length) queueMicrotask(askForUploads);
  try {
    const { files } = await get(`files?${new URLSearchParams(ids.map((id) => ["id", id]))}`);
    for (const id of ids) uploads.set(id, { name: "A deleted file", isGone: true });
    for (const file of files) uploads.set(file.id, file);
    redraw();
  } catch {
    setTimeout(() => ids.forEach((id) => uploads.delete(id)), 2000);
  }
}

export const fileLabel = ({ name, bytes }, state, symbol = "clip") => [
  icon(symbol),
  h("bdi", name),
  h("small", state || (bytes != null && size(bytes))),
];

const save = async (path, { name }) => download(name, await (await send("GET", path)).blob());

/** One page's files, with the pictures that it has loaded. */
export class RunFiles {
  #tasks = new Map();
  #pictures = new Map();

  givenView(ids = []) {
    const item = (id) => {
      const file = uploadOf(id);
      const isThere = file.bytes != null;
      return h("li", isThere ? this.#saver(filePath(id), file) : h("span.file", fileLabel(file)));
    };
    return ids.length > 0 && h("ul.files", { "aria-label": "Given files" }, ids.map(item));
  }

  madeView(runId, artifacts) {
    const isPicture = ({ media_type: type }) => type.startsWith("image/");
    const shown = artifacts.filter(isPicture).slice(0, MOST_PICTURES);
    const pathOf = ({ name }) => `${runPath(runId)}/artifacts/${encodeURIComponent(name)}`;
    const item = (made) => h("li", { key: made.name }, this.#saver(pathOf(made), made, "download"));
    return (
      artifacts.length > 0 &&
      h(
        "section.artifacts",
        { "aria-label": "Files made" },
        h("h2", "Files"),
        h("ul.files", artifacts.map(item)),
        shown.map((made) => this.#picture(pathOf(made), made)),
      )
    );
  }

  // A link could not carry the API key.
  #saver(path, file, symbol) {
    if (!this.#tasks.has(path)) this.#tasks.set(path, new Task());
    const task = this.#tasks.get(path);
    const props = {
      type: "button",
      "aria-label": `Download ${file.name}`,
      "aria-busy": task.isBusy,
      onclick: () => task.run(() => save(path, file)),
    };
    return [h("button.file", props, fileLabel(file, null, symbol)), task.view()];
  }

  // As a data: address, which has no origin even when it is opened in a tab of its own.
  #picture(path, made) {
    const version = [path, made.bytes, made.seq].join(" ");
    if (!this.#pictures.has(version)) {
      const picture = { task: new Task() };
      this.#pictures.set(version, picture);
      picture.task.run(async () => {
        const reader = new FileReader();
        reader.readAsDataURL(await (await send("GET", path)).blob());
        await new Promise((resolve) => (reader.onloadend = resolve));
        picture.src = reader.result;
      });
    }
    const { src, task } = this.#pictures.get(version);
    if (!src) return task.view();
    const image = () => h("img.drawing", { src, alt: `The chart ${made.name}` });
    const submit = () => save(path, made);
    const onclick = () =>
      openDialog({ title: made.name, action: "Download", body: image, submit, isWide: true });
    const props = { type: "button", key: made.name, "aria-label": `Enlarge ${made.name}`, onclick };
    return h("button.picture", props, image());
  }
}
