// What a person should know of a call, on its own card, in a plan or in a preview.

import { h } from "../dom.js";
import { exactly } from "../parts/value.js";
import { defaultsOf } from "../service.js";
import { earlierWrite } from "./writes.js";

export const note = (look, label, ...text) =>
  h("p.note", h("span.tag", { class: look }, label), " ", text);

export function notesView({ untrusted, rule, repeats, stands_in_for: unmade }, stepLink) {
  return [
    untrusted?.length > 0 &&
      note("removed", "untrusted", `Outsiders may have chosen: ${untrusted.join(", ")}.`),
    rule != null && note("write", "rule", rule || "A rule asks for your approval."),
    repeats && earlierWrite("It may repeat this write", repeats, stepLink),
    unmade && earlierWrite("It would take the place of this write", unmade, stepLink),
  ].filter(Boolean);
}

export function flowView({ step_id: path, argument, source }) {
  const reached = argument ? [h("code", argument), " of "] : "the calls of ";
  return note("removed", "untrusted", [
    "What ",
    h("code", source),
    " returns reaches ",
    reached,
    h("code", path),
    ".",
  ]);
}

/** An amount that is left out is still paid. */
export function defaultsView(tool, args) {
  const defaults = defaultsOf(tool, args);
  return Object.keys(defaults).length > 0 && note("", "by default", exactly(defaults, Infinity));
}
