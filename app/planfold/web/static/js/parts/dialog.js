// The one modal dialog: a form that closes once its work has succeeded.

import { h } from "../dom.js";
import { Task, button, iconButton, submitOnModifiedEnter } from "./controls.js";

let current = null;

/** `body` draws the content; `submit` does the work, and may throw a reason to show. */
export function openDialog({ title, action, body, submit, look = "primary", isWide = false }) {
  const task = new Task();
  let element;
  let [isEdited, isAsking] = [false, false];
  const close = () => element.close();
  const onsubmit = () =>
    task.run(async () => {
      await submit();
      close();
    });
  function dismiss(event) {
    // The key too, since a browser lets only the first of two `cancel` events be stopped.
    event.preventDefault();
    if (isEdited) isAsking = !isAsking;
    else close();
  }
  function keepEditing() {
    isAsking = false;
    element.querySelector("textarea, input")?.focus();
  }
  const props = {
    key: performance.now(),
    class: isWide ? "wide" : "",
    "aria-label": title,
    mounted: (dialog) => (element = dialog).showModal(),
    oninput: () => ([isEdited, isAsking] = [true, false]),
    onkeydown: (event) => event.key === "Escape" && dismiss(event),
    oncancel: dismiss,
    onclose: closeDialog,
  };
  const footer = () =>
    isAsking
      ? [
          h("b.warning", { role: "alert" }, "Discard your edits?"),
          button("Discard", close, { key: "discard" }),
          button("Keep editing", keepEditing, { key: "keep", look: "primary" }),
        ]
      : [button("Cancel", close), button(action, null, { look, "aria-busy": task.isBusy })];
  current = () =>
    h(
      "dialog",
      props,
      h(
        "form",
        { onsubmit, onkeydown: submitOnModifiedEnter },
        h("header", h("h2", title), iconButton("close", "Close", dismiss)),
        h("div.dialog-body", body()),
        task.view(),
        h("footer", footer()),
      ),
    );
}

export function confirmDeletion(title, consequence, submit) {
  openDialog({ title, action: "Delete", look: "danger", body: () => h("p", consequence), submit });
}

export function closeDialog() {
  current = null;
}

export const dialogView = () => current?.();
