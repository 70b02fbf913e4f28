// A preview as a person has marked it up. The table, its totals and the decision all read this.

import { isDecimal, sum } from "../decimals.js";
import { asText, isSame } from "../json.js";
import { defaultsOf, toolNamed } from "../service.js";

const NAMES_A_THING = /(^|_)id$|[a-z]I[dD]$/;
const IN_ORDER = new Intl.Collator("en", { numeric: true });

class Row {
  isStruck = false;

  constructor(write, place, change) {
    Object.assign(this, { write, place, change, args: write.args });
  }

  get isEditedHere() {
    return this.args !== this.write.args;
  }

  /** What the plan asked for, if a person has edited it here or in an earlier preview. */
  get proposed() {
    return this.write.proposed_args ?? (this.isEditedHere ? this.write.args : null);
  }

  /** The tool's sentence is about the arguments that it was given. */
  get summary() {
    return this.isEditedHere ? null : this.write.summary;
  }

  edit(args) {
    this.args = isSame(args, this.write.args) ? this.write.args : args;
  }

  gives(name) {
    return Object.hasOwn(this.args, name);
  }

  /** What the tool will get, which is its default for an argument that is left out. */
  value(name) {
    return this.gives(name) ? this.args[name] : schemaOf(this.write.tool, name)?.default;
  }

  holds(text) {
    const { step_id, tool, warning } = this.write;
    const parts = [step_id, tool, this.summary, warning, ...Object.values(this.args).map(asText)];
    return parts.join("\n").toLowerCase().includes(text);
  }
}

export class PreviewDraft {
  constructor({ writes, changed }) {
    const ofWrites = (changed ?? []).filter((one) => one.tool && one.after != null);
    const changes = new Map(ofWrites.map((one) => [one.step_id, one]));
    this.rows = writes.map((write, at) => new Row(write, at + 1, changes.get(write.step_id)));
  }

  get decision() {
    const marked = this.rows.filter((row) => row.isStruck || row.isEditedHere);
    const edits = marked.map((row) => [row.write.step_id, row.isStruck ? null : row.args]);
    return marked.length ? ["edit", Object.fromEntries(edits)] : ["approve"];
  }
}

export const toMake = (rows) => rows.filter((row) => !row.isStruck);

const schemaOf = (tool, name) => toolNamed(tool)?.parameters.properties?.[name];

/** Each argument of one tool's rows: `{name, isNumeric, total}`. Ids have no total. */
export function columnsOf(tool, rows) {
  const given = rows.flatMap((row) => Object.keys({ ...row.args, ...row.proposed }));
  const names = new Set([...given, ...Object.keys(defaultsOf(tool, {}))]);
  return [...names].map((name) => {
    const values = (some) => some.map((row) => row.value(name)).filter((value) => value != null);
    const schema = schemaOf(tool, name) ?? {};
    const types = [schema, ...(schema.anyOf ?? [])].flatMap((one) => one.type);
    const takesNumbers = types.includes("number") || types.includes("integer");
    const isNumber = (value) => isDecimal(value) && (takesNumbers || typeof value !== "string");
    const all = values(rows);
    const isNumeric = all.length > 0 && all.every(isNumber);
    const hasTotal = isNumeric && !NAMES_A_THING.test(name);
    return { name, isNumeric, total: hasTotal ? sum(values(toMake(rows))) : null };
  });
}

export function sortedBy(rows, { name, isNumeric }, sign) {
  const keyOf = (row) => asText(row.value(name)) ?? "";
  const keyed = rows.map((row) => [isNumeric ? Number(keyOf(row)) || 0 : keyOf(row), row]);
  const compare = isNumeric ? (a, b) => a - b : IN_ORDER.compare;
  return keyed.sort(([a], [b]) => sign * compare(a, b)).map(([, row]) => row);
}
