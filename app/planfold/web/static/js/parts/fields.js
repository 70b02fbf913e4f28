// A form for named JSON values: a call's arguments, a recipe's parameters, a strategy's options.

import { h } from "../dom.js";
import { asText, parse, pretty } from "../json.js";
import { bound, field } from "./controls.js";

// 7,50 and 7,500 mean other amounts in other countries.
const WITH_COMMA = /^[-+]?[\d. ]*\d,[\d,. ]+$/;

export class Fields {
  #fields;

  /**
   * `values` are filled in; the other `properties` of a JSON Schema may be left blank. A text that
   * is cleared stays as empty text, unless `isBlankLeftOut`.
   */
  constructor(values, properties = {}, { isBlankLeftOut = false } = {}) {
    const given = new Map(Object.entries(values));
    const names = new Set([...given.keys(), ...Object.keys(properties)]);
    this.#fields = [...names].map((name) => {
      const [value, schema] = [given.get(name), properties[name] ?? {}];
      const types = [typeof value, ...[schema, ...(schema.anyOf ?? [])].flatMap((one) => one.type)];
      const isText = given.has(name) ? typeof value === "string" : types.includes("string");
      const isNumeric = types.includes("number") || types.includes("integer");
      const keepsBlank = isText && given.has(name) && !isBlankLeftOut;
      const draft = !given.has(name) ? "" : isText ? value : pretty(value);
      return { name, value, schema, isText, isNumeric, keepsBlank, draft, first: draft };
    });
  }

  /** Each field that is not blank, as `[name, text]`. */
  get filled() {
    return this.#fields.filter(({ draft }) => draft.trim()).map(({ name, draft }) => [name, draft]);
  }

  /** Throws where a field cannot be read. */
  values() {
    const entries = this.#fields.map((entry) => [entry.name, valueOf(entry)]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  view() {
    const one = (entry) => {
      const { name, schema, isText, keepsBlank } = entry;
      // What a blank field stands for.
      const usual = schema.default == null ? null : `Default: ${asText(schema.default) || "empty"}`;
      const props = {
        ...bound(entry, "draft"),
        rows: 1,
        placeholder: keepsBlank ? "Empty text" : usual,
        required: schema.isRequired === true,
        spellcheck: "false",
      };
      return field(name, h(isText ? "textarea" : "textarea.code", props), schema.description);
    };
    return this.#fields.length > 0 && h("div.fields", this.#fields.map(one));
  }
}

function valueOf({ name, value, isText, isNumeric, keepsBlank, draft, first }) {
  if (draft === first) return value;
  const text = draft.trim();
  if (!text) return keepsBlank ? "" : undefined;
  const noNumber = new Error(`${name} must be a number with a point and no comma, such as 7.50.`);
  if (isNumeric && WITH_COMMA.test(text)) throw noNumber;
  // Nobody sees a space at the end of a line, but a longer text may be indented on purpose.
  if (isText) return text.includes("\n") ? draft : text;
  try {
    return parse(text);
  } catch {
    if (isNumeric) throw noNumber;
    throw new Error(`${name} must be JSON, such as 12, true, "text" or [1, 2].`);
  }
}
