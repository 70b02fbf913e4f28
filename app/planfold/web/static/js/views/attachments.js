// The files of a form. Each is uploaded as soon as it is dropped or chosen.

import { call, filePath, send } from "../api.js";
import { h, redraw } from "../dom.js";
import { size } from "../format.js";
import { button, iconButton, problem } from "../parts/controls.js";
import { service } from "../service.js";
import { fileLabel, uploadOf } from "./files.js";

export const hasFiles = (event) => event.dataTransfer.types.includes("Files");

export class Attachments {
  /** `{id}` for one of an earlier run. A new one has a `name`, and an `id` once it is `sent`. */
  #files = [];
  #refusals = [];
  #picker;
  #onAdd;
  isDraggedOver = false;

  constructor(onAdd) {
    this.#onAdd = onAdd;
  }

  get isEmpty() {
    return this.#files.length === 0;
  }

  fill(ids = []) {
    [this.#files, this.#refusals] = [ids.map((id) => ({ id })), []];
  }

  /** Once all are uploaded. Throws if one fails meanwhile, so that no run starts without it. */
  async ids() {
    const waited = [...this.#files];
    await Promise.all(waited.map((file) => file.sent));
    if (waited.some((file) => file.hasFailed)) throw new Error("A file was not uploaded.");
    return this.#files.every((file) => file.id) ? this.#files.map(({ id }) => id) : this.ids();
  }

  /** Forget those that a run now has. */
  handOver(ids) {
    [this.#files, this.#refusals] = [this.#files.filter(({ id }) => !ids.includes(id)), []];
  }

  /** The props that make an element take dropped files. */
  get dropZone() {
    return {
      ondragover: (event) => {
        this.isDraggedOver = hasFiles(event);
        if (this.isDraggedOver) event.preventDefault();
      },
      ondragleave: () => (this.isDraggedOver = false),
      ondrop: (event) => {
        this.isDraggedOver = false;
        if (!hasFiles(event)) return;
        event.preventDefault();
        const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
        const folders = entries.filter((entry) => entry?.isDirectory).map(({ name }) => name);
        this.#add([...event.dataTransfer.files].filter(({ name }) => !folders.includes(name)));
        this.#refusals.push(...folders.map((name) => `${name} is a folder. Drop its files.`));
      },
    };
  }

  #add(chosen) {
    this.#refusals = [];
    const most = service.info.max_upload_bytes;
    for (const content of chosen) {
      if (content.size > most) {
        this.#refusals.push(`${content.name} is over the limit of ${size(most)}.`);
        continue;
      }
      if (this.isEmpty) this.#onAdd();
      const same = this.#files.find((file) => this.#about(file).name === content.name);
      if (same) this.#remove(same);
      const file = { name: content.name, bytes: content.size, leaving: new AbortController() };
      this.#files.push(file);
      file.sent = this.#upload(file, content).then(redraw);
    }
  }

  async #upload(file, content) {
    const body = new FormData();
    body.append("file", content);
    const { signal } = file.leaving;
    try {
      const response = await send("POST", "files?transient=true", { body, signal });
      Object.assign(file, await response.json());
    } catch (error) {
      if (signal.aborted) return;
      file.hasFailed = true;
      this.#remove(file);
      this.#refusals.push(`${file.name} was not uploaded. ${error.message}`);
    }
  }

  #remove(file) {
    this.#files = this.#files.filter((other) => other !== file);
    file.leaving?.abort();
    // If this fails, the service deletes it a day later.
    if (file.sent && file.id) call("DELETE", filePath(file.id)).catch(() => {});
  }

  #about(file) {
    return file.sent ? file : uploadOf(file.id);
  }

  pickerView() {
    const onchange = ({ target }) => {
      this.#add([...target.files]);
      target.value = "";
    };
    const mounted = (element) => (this.#picker = element);
    return [
      button("Attach", () => this.#picker.click(), {
        look: "attach",
        symbol: "clip",
        title: "Attach files, or drop them on the goal",
      }),
      h("input", { type: "file", multiple: true, hidden: true, onchange, mounted }),
    ];
  }

  listView() {
    const item = (file) => {
      const about = this.#about(file);
      const remove = () => {
        this.#remove(file);
        this.#picker.previousSibling.focus();
      };
      return h(
        "li.file",
        { key: about.name, "aria-busy": !file.id },
        fileLabel(about, !file.id && "uploading…"),
        iconButton("close", `Remove ${about.name}`, remove),
      );
    };
    const named = { "aria-label": "Attached files", "aria-live": "polite" };
    return h("ul.files", named, this.#files.map(item));
  }

  refusalsView() {
    return this.#refusals.map((message) => problem({ message }));
  }
}
