// What a run changed, or was to: each call of a tool that writes, and what came of it.

import { h } from "../dom.js";
import { count, figure } from "../format.js";
import { asText, holds, isRecord, isSame } from "../json.js";
import { button, iconButton, pill, searchBox } from "../parts/controls.js";
import { Pager } from "../parts/pager.js";
import { valueView } from "../parts/value.js";

// Of those made as proposed, in a long list. No other write is ever left out.
const PLAIN = { most: 20, shown: 3 };
const PAGE = 200;
const LEAST_FOR_SEARCH = 6;
const SHORT = { most: 160, shown: 70 };
const CUT = /…\[\d+ [a-z ]+\]…/;
const HEADS = ["Outcome", "Step", "Tool", "Arguments", "Result"];
// The status whose icon and colour an outcome takes. Any other looks like `cancelled`.
const LOOKS = {
  made: "completed",
  failed: "failed",
  unknown: "partial",
  pending: "waiting",
  withdrawn: "skipped",
};

const isPlain = (write) => write.outcome === "made" && write.proposed_args == null;
const outcomeView = ({ outcome }) => pill(LOOKS[outcome] ?? "cancelled", outcome);

export class Writes {
  #isOpen = true;
  #isWhole = false;
  #search = { text: "" };
  #pager = new Pager(PAGE);

  /** `whole` gives the view of a value that its event may have cut. A preview lists its own writes. */
  view(all, { stepLink, whole }, preview) {
    const isListed = (write) => !preview || write.outcome !== "pending";
    const writes = all.filter(isListed);
    if (!writes.length) return null;
    const plain = writes.filter(isPlain);
    const wanted = this.#search.text.trim().toLowerCase();
    const isFound = ({ outcome, step_id, tool, args, proposed_args, output, error }) =>
      !wanted || holds([outcome, step_id, tool, args, proposed_args, output, error], wanted);
    const isShortened = !wanted && !this.#isWhole && plain.length > PLAIN.most;
    const hidden = new Set(isShortened ? plain.slice(PLAIN.shown) : []);
    const listed = [...all.entries()].filter(
      ([, write]) => isListed(write) && !hidden.has(write) && isFound(write),
    );
    const [shown, turner] = this.#pager.of(listed);
    const row = ([index, write]) => {
      const full = (field) => {
        const isCut = CUT.test(asText(write[field]));
        const pick = (run) => run.writes[index][field];
        return whole(`write ${index} ${write.step_id} ${field}`, write[field], isCut, pick);
      };
      return h(
        "tr.write-row",
        { key: index },
        [outcomeView(write), stepLink(write.step_id), h("code", write.tool)].map(cell),
        [argumentsView(write, full), resultView(write, full)].map(cell),
      );
    };
    const toggle = () => (this.#isOpen = !this.#isOpen);
    const showAll = () => (this.#isWhole = true);
    return h(
      "section.writes",
      { "aria-label": "Writes" },
      h(
        "header",
        h("h2", "Writes"),
        h("p", tally(writes), wanted && ` · ${figure(listed.length)} found`),
        this.#isOpen &&
          writes.length >= LEAST_FOR_SEARCH &&
          searchBox(this.#search, "Find a write"),
        isShortened &&
          button(`Show all ${count(writes.length, "write")}`, showAll, { look: "quiet" }),
        this.#isOpen && turner,
        iconButton(this.#isOpen ? "down" : "up", "The table of writes", toggle, {
          "aria-expanded": this.#isOpen,
        }),
      ),
      this.#isOpen &&
        h(
          "div.table",
          { tabindex: 0 },
          h(
            "table",
            h(
              "thead",
              h(
                "tr.write-heads",
                HEADS.map((head) => h("th", head)),
              ),
            ),
            h("tbody", shown.map(row)),
          ),
        ),
    );
  }
}

/** A write that a person must know of, to decide on another. */
export function earlierWrite(heading, write, stepLink) {
  const full = (field) => valueView(write[field]);
  return h(
    "section.earlier",
    { "aria-label": heading },
    h("h3", heading),
    h("div.line", outcomeView(write), h("code", write.tool), stepLink(write.step_id)),
    argumentsView(write, full),
    resultView(write, full),
  );
}

const cell = (content) => h("td", content);

export function tally(writes) {
  const counts = new Map();
  for (const { outcome } of writes) counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  return [...counts].map(([outcome, n]) => `${figure(n)} ${outcome}`).join(", ");
}

function argumentsView({ args, proposed_args: proposed }, full) {
  const differs = ([name, value]) => !isSame(value, args?.[name]);
  const changed = isRecord(proposed) ? Object.entries(proposed).filter(differs) : [];
  // An edit that only added an argument has changed none.
  const was = changed.length ? Object.fromEntries(changed) : proposed;
  return [
    brief(args, () => full("args")),
    proposed != null &&
      h(
        "div.proposed",
        h("span.tag.changed", "edited from"),
        brief(was, () => full("proposed_args")),
      ),
  ];
}

function resultView({ outcome, output, error }, full) {
  if (outcome === "made") return output != null && brief(output, () => full("output"));
  return error && h("p.why", { "data-status": LOOKS[outcome] }, error.message);
}

/** A value on one line. A long one opens to what `more` gives. */
function brief(value, more) {
  const field = ([name, item]) => `${name}: ${JSON.stringify(item)}`;
  const text = isRecord(value) ? Object.entries(value).map(field).join(", ") : asText(value);
  if (text.length <= SHORT.most) return h("code", text);
  return h("details", h("summary", h("code", `${text.slice(0, SHORT.shown)}…`)), more());
}
