// Buttons, fields and the state of something that a person has set going.

import { h, redraw } from "../dom.js";
import { words } from "../format.js";
import { icon, statusIcon } from "./icons.js";

/** One call at a time, with the reason why the last one failed. */
export class Task {
  isBusy = false;
  error = null;

  async run(work) {
    if (this.isBusy) return;
    Object.assign(this, { isBusy: true, error: null });
    try {
      await work();
    } catch (error) {
      this.error = error;
    } finally {
      this.isBusy = false;
      redraw();
    }
  }

  view() {
    return this.error && problem(this.error);
  }
}

export function problem({ message, issues = [] }) {
  const item = (issue) => h("li", issue.step_id && h("code", issue.step_id), " ", issue.message);
  return h("div.problem", { role: "alert" }, issues.length ? h("ul", issues.map(item)) : message);
}

export const offlineView = () =>
  h("p.offline", { role: "alert" }, "The connection dropped. Reconnecting…");

/** With no `onclick`, it submits its form. */
export function button(text, onclick, { look, symbol, ...props } = {}) {
  const all = { type: onclick ? "button" : "submit", class: look, onclick, ...props };
  return h("button.button", all, symbol && icon(symbol), h("span", text));
}

export function iconButton(name, label, onclick, props) {
  // With a key, so that one button never turns into another under the pointer.
  const all = { type: "button", key: label, title: label, "aria-label": label, onclick, ...props };
  return h("button.icon-button", all, icon(name));
}

export const pill = (status, name = status) =>
  h("span.pill", { "data-status": status }, statusIcon(status), words(name));

export const field = (label, control, hint) =>
  h("div.field", h("label", h("span", label), control), hint && h("small", hint));

/** The props that tie a control to `holder[name]`. */
export const bound = (holder, name, onChange) => ({
  value: holder[name] ?? "",
  oninput(event) {
    holder[name] = event.target.value;
    onChange?.();
  },
});

/** A search field for `holder.text`. */
export const searchBox = (holder, label, onChange) =>
  h("input", {
    ...bound(holder, "text", onChange),
    type: "search",
    placeholder: label,
    "aria-label": label,
  });

/** `choices` holds a `[value, label]` for each option. */
export const select = (props, choices) =>
  h(
    "select",
    props,
    choices.map(([value, label]) => h("option", { value }, label)),
  );

export const focused = { mounted: (element) => element.focus() };

/** Lets Ctrl+Enter submit from a text area. */
export function submitOnModifiedEnter(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.currentTarget.requestSubmit();
}

export function copyButton(label, text) {
  async function copy({ currentTarget }) {
    await navigator.clipboard.writeText(text());
    currentTarget.animate(
      { color: ["var(--completed)", "var(--completed)"], scale: [1.3, 1] },
      600,
    );
  }
  // There is no clipboard on a page that came over plain HTTP from another machine.
  return navigator.clipboard && iconButton("copy", label, copy);
}

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href));
}

/** `work`, put off until it has not been called for `ms`. */
export function debounced(work, ms = 200) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => work().finally(redraw), ms);
  };
}
