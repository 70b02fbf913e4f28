// Asking for an API key. It goes only into a header, never into an address.

import { access, startAfresh, useKey } from "../access.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { Task, bound, button, field, focused } from "../parts/controls.js";
import { service } from "../service.js";
import { brand } from "./sidebar.js";

const form = { key: "", isLasting: false };
const task = new Task();

export function keyView(start) {
  async function signIn() {
    const key = form.key.trim();
    if (!/^[!-~]+$/.test(key)) throw new Error("A key is plain ASCII, with no spaces.");
    access.key = key;
    const { owner } = await get("info");
    useKey(key, form.isLasting);
    form.key = "";
    // The last key was refused while its owner's drafts were still here.
    if (service.info && service.info.owner !== owner) startAfresh();
    else await start();
  }
  const key = {
    ...bound(form, "key"),
    ...focused,
    type: "password",
    required: true,
    autocomplete: "off",
  };
  const lasting = {
    type: "checkbox",
    checked: form.isLasting,
    oninput: (event) => (form.isLasting = event.target.checked),
  };
  return h(
    "main.gate",
    brand(),
    h(
      "form.panel",
      { onsubmit: () => task.run(signIn) },
      h("h1", "This service needs a key"),
      field("API key", h("input.code", key), "The part after the colon in PLANFOLD_API_KEYS."),
      h("label.check", h("input", lasting), "Remember it on this device"),
      task.view(),
      button("Continue", null, { look: "primary", "aria-busy": task.isBusy }),
    ),
  );
}
