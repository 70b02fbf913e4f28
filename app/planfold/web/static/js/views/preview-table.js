// One tool's writes in a preview: a column for each argument, and the totals of what will be made.

import { classes, h } from "../dom.js";
import { count, figure } from "../format.js";
import { isSame } from "../json.js";
import { moveFocus } from "../parts/arrows.js";
import { iconButton } from "../parts/controls.js";
import { openDialog } from "../parts/dialog.js";
import { Fields } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { Pager } from "../parts/pager.js";
import { exactly } from "../parts/value.js";
import { columnsOf, sortedBy, toMake } from "../run/preview-draft.js";
import { toolNamed } from "../service.js";
import { note, notesView } from "./call-notes.js";

const PAGE = 50;
const CONTROLS = "tbody :is(input, button, a)";

export class PreviewTable {
  pager = new Pager(PAGE);
  /** The argument to sort by. With no `sign`, the rows are in the request's order. */
  #sort = { name: null, sign: 0 };

  constructor(tool, rows, onChange) {
    Object.assign(this, { tool, rows, onChange });
  }

  view(isFound, stepLink) {
    const found = this.rows.filter(isFound);
    const columns = columnsOf(this.tool, this.rows);
    const sorter = this.#sort.sign && columns.find(({ name }) => name === this.#sort.name);
    const [shown, turner] = this.pager.of(
      sorter ? sortedBy(found, sorter, this.#sort.sign) : found,
    );
    const hasSummaries = this.rows.some((row) => row.write.summary);
    const made = toMake(this.rows).length;
    const total = ({ name, total }) =>
      h("td.number", { "data-name": total && `Total ${name}` }, total);
    return h(
      "section.held",
      { key: this.tool, "aria-label": `Writes of ${this.tool}` },
      h(
        "header",
        h("b.tool", this.tool),
        h("small", found.length < this.rows.length && `${figure(found.length)} found`),
        turner,
      ),
      h(
        "div.table",
        { key: this.pager.page, tabindex: 0 },
        h(
          "table",
          {
            updated: makeOneTabStop,
            onkeydown: (e) => e.target.matches(CONTROLS) && moveFocus(e, CONTROLS),
          },
          h(
            "thead",
            h(
              "tr",
              h("th", "Make"),
              columns.map((column) => this.#head(column)),
              hasSummaries && h("th", "Summary"),
              h("th", "Step"),
            ),
          ),
          shown.map((row) => this.#row(row, columns, hasSummaries, stepLink)),
          h(
            "tfoot",
            h(
              "tr",
              h("td", `${figure(made)} of ${figure(this.rows.length)}`),
              columns.map(total),
              h(
                "td",
                { colspan: 1 + hasSummaries },
                columns.some((one) => one.total) && `Total of the ${count(made, "write")} to make`,
              ),
            ),
          ),
        ),
      ),
    );
  }

  #head({ name, isNumeric }) {
    const sign = this.#sort.name === name ? this.#sort.sign : 0;
    const onclick = () => {
      this.#sort = { name, sign: sign === 1 ? -1 : sign + 1 };
      this.pager.page = 0;
      this.onChange();
    };
    return h(
      "th",
      {
        class: isNumeric ? "number" : "",
        "aria-sort": ["descending", null, "ascending"][sign + 1],
      },
      h(
        "button",
        { type: "button", title: "Sort", onclick },
        name,
        sign !== 0 && icon(sign > 0 ? "up" : "down"),
      ),
    );
  }

  #row(row, columns, hasSummaries, stepLink) {
    const { write, change, isStruck } = row;
    const strike = () => {
      row.isStruck = !isStruck;
      this.onChange();
    };
    const box = { type: "checkbox", checked: !isStruck, oninput: strike };
    const notes = notesView(write, stepLink);
    if (change && change.before == null) notes.unshift(note("added", "new", "Not there before."));
    // Some warnings, such as that of a restored backup, have no note of their own.
    if (!notes.length && write.warning) notes.push(note("write", "mind", write.warning));
    return h(
      "tbody",
      { key: row.place, class: classes({ struck: isStruck }) },
      h(
        "tr",
        h(
          "td.marks",
          h(
            "label.check",
            h("input", { ...box, "aria-label": `Make ${write.step_id}` }),
            row.place,
          ),
          iconButton("pen", `Edit ${write.step_id}`, () => this.#edit(row)),
        ),
        columns.map((column) => cell(row, column)),
        hasSummaries && h("td.summary", row.summary),
        h("td", stepLink(write.step_id)),
      ),
      notes.length > 0 &&
        h("tr.notes", h("td"), h("td", { colspan: columns.length + hasSummaries + 1 }, notes)),
    );
  }

  #edit(row) {
    const fields = new Fields(row.args, toolNamed(this.tool)?.parameters.properties);
    const focus = { mounted: (body) => setTimeout(() => body.querySelector("textarea")?.focus()) };
    openDialog({
      title: `Edit ${row.write.step_id}`,
      action: "Keep the edit",
      body: () => [
        h("div", focus, fields.view()),
        h("small", "Nothing is made until you approve."),
      ],
      submit: () => {
        row.edit(fields.values());
        this.onChange();
      },
    });
  }
}

/** So that the buttons below are not a hundred presses of Tab away. */
function makeOneTabStop(table) {
  table.querySelectorAll(CONTROLS).forEach((control, at) => (control.tabIndex = at ? -1 : 0));
}

function cell(row, { name, isNumeric }) {
  const value = row.value(name);
  const former = (label, args) =>
    args != null &&
    !isSame(args[name], row.args[name]) &&
    h("div.former", h("span.tag.changed", label), " ", exactly(args[name]));
  const isUntrusted = row.write.untrusted?.includes(name);
  return h(
    "td.argument",
    { "data-name": name, class: classes({ number: isNumeric, untrusted: isUntrusted }) },
    h(
      "div.given",
      exactly(value),
      value !== undefined && !row.gives(name) && h("i", " by default"),
    ),
    former("edited from", row.proposed),
    former("changed from", row.change?.before),
  );
}
