// Why a call is put to a person, on its own card or in a preview.

import { h } from "../dom.js";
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
