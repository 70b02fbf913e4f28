// The held writes of a run, to be looked through, struck and edited before one decision.

import { h } from "../dom.js";
import { count, figure } from "../format.js";
import { button, searchBox } from "../parts/controls.js";
import { Pager } from "../parts/pager.js";
import { exactly } from "../parts/value.js";
import { PreviewDraft, toMake } from "../run/preview-draft.js";
import { PreviewTable } from "./preview-table.js";

const CHANGES_A_PAGE = 5;
// A row that needs a second look may be on any page, so each kind is counted, and can be listed.
const KINDS = {
  untrusted: ["removed", ({ write }) => write.untrusted?.length],
  "may repeat a write": ["removed", ({ write }) => write.repeats],
  "in place of a write": ["write", ({ write }) => write.stands_in_for],
  "asked by a rule": ["write", ({ write }) => write.rule != null],
  changed: ["changed", (row) => row.change],
  edited: ["changed", (row) => row.proposed],
  struck: ["", (row) => row.isStruck],
};

export class Preview {
  #filter = { text: "", kind: null };
  #changesPager = new Pager(CHANGES_A_PAGE);
  #changed;
  #tables;
  /** The page is drawn every second, and thousands of rows are gone through only on a change. */
  #drawn = null;
  #forget = () => (this.#drawn = null);

  constructor(request) {
    this.draft = new PreviewDraft(request);
    this.#changed = request.changed ?? [];
    const byTool = Map.groupBy(this.draft.rows, (row) => row.write.tool);
    this.#tables = [...byTool].map(([tool, rows]) => new PreviewTable(tool, rows, this.#forget));
  }

  /** The words of the button that approves. They count every write, found by the search or not. */
  get action() {
    const made = toMake(this.draft.rows).length;
    return made ? `Approve ${count(made, "write")}` : "Go on with no write";
  }

  /** How the writes that the button makes differ from those in the table. */
  get reminder() {
    const { rows } = this.draft;
    const struck = rows.length - toMake(rows).length;
    const hidden = this.#drawn?.hidden;
    return [
      struck > 0 && h("span", `${figure(struck)} struck.`),
      hidden > 0 && h("b.warning", `That includes ${figure(hidden)} that the search hides.`),
    ];
  }

  view(stepLink) {
    const from = [stepLink, this.#changesPager.page, ...this.#tables.map((t) => t.pager.page)];
    if (!from.every((input, index) => input === this.#drawn?.from[index])) {
      this.#drawn = { from, ...this.#draw(stepLink) };
    }
    return this.#drawn.view;
  }

  #draw(stepLink) {
    const { rows } = this.draft;
    const [text, kind] = [this.#filter.text.trim().toLowerCase(), this.#filter.kind];
    const found = rows.filter(
      (row) => (!kind || KINDS[kind][1](row)) && (!text || row.holds(text)),
    );
    const shown = new Set(found);
    const view = [
      this.#changed.length > 0 && this.#changes(stepLink),
      rows.length > 0 && this.#tools(found),
      this.#tables.map((table) => table.view((row) => shown.has(row), stepLink)),
    ];
    return { view, hidden: toMake(rows).length - toMake(found).length };
  }

  #tools(found) {
    const { rows } = this.draft;
    const refilter = () => {
      for (const table of this.#tables) table.pager.page = 0;
      this.#forget();
    };
    const kind = ([name, [look, has]]) => {
      const [n, isChosen] = [rows.filter(has).length, this.#filter.kind === name];
      const onclick = () => refilter((this.#filter.kind = isChosen ? null : name));
      const props = { type: "button", key: name, class: look, "aria-pressed": isChosen, onclick };
      return (n > 0 || isChosen) && h("button.tag", props, `${figure(n)} ${name}`);
    };
    const strikes = toMake(found).length > 0;
    const strikeAll = () => {
      for (const row of found) row.isStruck = strikes;
      this.#forget();
    };
    const which = found.length < rows.length ? `the ${figure(found.length)} found` : "all";
    return h(
      "div.actions.sieve",
      searchBox(this.#filter, "Search the writes", refilter),
      Object.entries(KINDS).map(kind),
      found.length > 0 &&
        button(`${strikes ? "Strike" : "Restore"} ${which}`, strikeAll, { look: "quiet" }),
    );
  }

  #changes(stepLink) {
    const [shown, turner] = this.#changesPager.of(this.#changed);
    const side = (tag, sign, value) => h(tag, `${sign} `, exactly(value, Infinity));
    const change = ({ step_id, tool, condition, before, after }) => {
      const verb = before == null ? "is new" : after == null ? "is gone" : "has other arguments";
      return h(
        "li",
        h(
          "p",
          stepLink(step_id),
          " ",
          h("code", tool ?? condition),
          ` ${tool ? verb : "tests other values"}`,
        ),
        (condition || before != null) && side("del", "−", before),
        (condition || after != null) && side("ins", "+", after),
      );
    };
    const heading = "Nothing was written, since values have changed";
    return h(
      "section.stale",
      { "aria-label": "What changed" },
      h("header", h("h3", { role: "alert" }, heading), turner),
      h("ul.changes", shown.map(change)),
    );
  }
}
