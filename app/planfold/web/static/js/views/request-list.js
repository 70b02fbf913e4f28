// Open requests, to be decided in any order, or several at once. While any is open, one that is
// settled keeps its place and its size, so that no other moves under the pointer.

import { h, redraw } from "../dom.js";
import { count, figure } from "../format.js";
import { holds } from "../json.js";
import { Task, bound, button, field, searchBox } from "../parts/controls.js";
import { openDialog } from "../parts/dialog.js";
import { cardOf } from "./decisions.js";

const PAGE = 100;
const LEAST_FOR_SEARCH = 6;

export class RequestList {
  /** By request, in the order in which they came: `{card, means, isGone, isTicked}`. */
  #entries = new Map();
  #search = { text: "" };
  #size = PAGE;
  #task = new Task();

  /** Each of `open` has the `run` and the `request`, and what its card's view takes. */
  view(open) {
    this.#take(open);
    const all = [...this.#entries.values()];
    if (!all.length) return null;
    const wanted = this.#search.text.trim().toLowerCase();
    const isFound = ({ card: { request }, means }) =>
      holds(
        [
          means.name,
          request.question,
          request.step_id,
          request.args,
          request.summary,
          request.plan,
          request.writes,
        ],
        wanted,
      );
    const found = wanted ? all.filter(isFound) : all;
    const shown = found.slice(0, this.#size);
    const later = found.length - shown.length;
    const cardView = (entry) => {
      const { card, means, isGone } = entry;
      const tick = all.length > 1 && isOpen(entry) && tickBox("Select", [entry]);
      return card.view({ ...means, tick, isGone });
    };
    return h(
      "div.decisions",
      shown.map(cardView),
      !shown.length && h("p.empty", "No request matches."),
      later > 0 &&
        button(`Show more, of ${figure(later)}`, () => (this.#size += PAGE), { look: "quiet" }),
      (all.length > 1 || wanted) && this.#bar(all, shown.filter(isOpen)),
    );
  }

  #take(open) {
    if (!open.some(({ request }) => this.#entries.has(request.request_id))) {
      this.#entries.clear();
      this.#search.text = "";
    }
    for (const entry of this.#entries.values()) entry.isGone = true;
    for (const { run, request, ...means } of open) {
      const entry = this.#entries.get(request.request_id) ?? { card: cardOf(run, request) };
      this.#entries.set(request.request_id, Object.assign(entry, { means, isGone: false }));
    }
  }

  /** Its buttons reach only those of `listed` that are ticked: none that is hidden or came later. */
  #bar(all, listed) {
    const ticked = () => listed.filter((entry) => entry.isTicked && isOpen(entry));
    const plain = () => ticked().filter(({ card }) => card.isPlain);
    const [size, own] = [ticked().length, ticked().length - plain().length];
    const settled = all.filter((entry) => entry.isGone);
    const clear = () =>
      settled.forEach(({ card }) => this.#entries.delete(card.request.request_id));
    const action = (verb, n, onclick, look) =>
      button(`${verb} ${figure(n)}`, onclick, {
        look,
        disabled: !n || this.#task.isBusy,
      });
    return h(
      "section.bulk",
      { "aria-label": "Several at once" },
      own > 0 &&
        h(
          "small",
          `${count(own, "selected request")} can only be approved or answered one by one.`,
        ),
      h(
        "div.actions",
        h("label.check", tickBox("Select all", listed), `All ${figure(listed.length)}`),
        (all.length >= LEAST_FOR_SEARCH || this.#search.text) &&
          searchBox(this.#search, "Find a request"),
        button("Hide settled", clear, { look: "quiet", disabled: !settled.length }),
      ),
      h(
        "div.actions",
        action("Approve", size - own, () => this.#decideAll(plain(), "approve"), "primary"),
        action("Reject", size, () => this.#confirmRejection(ticked())),
      ),
    );
  }

  #decideAll(entries, decision, value) {
    return this.#task.run(async () => {
      for (const entry of entries) {
        // An earlier one may have ended its run, and a person may have begun to edit it.
        if (isOpen(entry) && (decision === "reject" || entry.card.isPlain))
          await entry.card.decide(decision, value);
        redraw();
      }
    });
  }

  #confirmRejection(entries) {
    const draft = { text: "" };
    const reason = () => ({ ...bound(draft, "text"), rows: 2, autofocus: true });
    openDialog({
      title: `Reject ${count(entries.length, "request")}?`,
      action: "Confirm rejection",
      look: "danger",
      body: () => field("Reason, if you want to give one", h("textarea", reason())),
      submit: () => this.#decideAll(entries, "reject", draft.text.trim() || undefined),
    });
  }
}

const isOpen = ({ card, isGone }) => !isGone && !card.decided;

function tickBox(label, entries) {
  return h("input", {
    type: "checkbox",
    "aria-label": label,
    checked: entries.length > 0 && entries.every((entry) => entry.isTicked),
    oninput: ({ target }) => entries.forEach((entry) => (entry.isTicked = target.checked)),
  });
}
