// The one modal dialog: a form that closes once its work has succeeded.

import { h } from "../dom.js";
import { Task, button, iconButton, submitOnModifiedEnter } from "./controls.js";

let current = null;

/** `body` draws the content; `submit` does the work, and may throw a reason to show. */
export function openDialog({ title, action, body, submit, look = "primary", isWide = false }) {
  const task = new Task();
  let element;
  const close = () => element.close();
  const onsubmit = () =>
    task.run(async () => {
      await submit();
      close();
    });
  const props = {
    key: performance.now(),
    class: isWide ? "wide" : "",
    "aria-label": title,
    mounted: (dialog) => (element = dialog).showModal(),
    onclose: closeDialog,
  };
  current = () =>
    h(
      "dialog",
      props,
      h(
        "form",
        { onsubmit, onkeydown: submitOnModifiedEnter },
        h("header", h("h2", title), iconButton("close", "Close", close)),
        h("div.dialog-body", body()),
        task.view(),
        h(
          "footer",
          button("Cancel", close),
          button(action, null, { look, "aria-busy": task.isBusy }),
        ),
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
