// A form for named JSON values: a call's arguments, a recipe's parameters, a strategy's options.

import { h } from "../dom.js";
import { parse, pretty } from "../json.js";
import { bound, field } from "./controls.js";

export class Fields {
  #fields;

  /** `values` are filled in; the other `properties` of a JSON Schema may be left blank. */
  constructor(values, properties = {}) {
    const given = new Map(Object.entries(values));
    const names = new Set([...given.keys(), ...Object.keys(properties)]);
    this.#fields = [...names].map((name) => {
      const [value, schema] = [given.get(name), properties[name] ?? {}];
      const types = [schema, ...(schema.anyOf ?? [])].map((one) => one.type);
      const isText = given.has(name) ? typeof value === "string" : types.includes("string");
      const draft = !given.has(name) ? "" : isText ? value : pretty(value);
      return { name, value, schema, isText, draft, first: draft };
    });
  }

  /** Throws where a field that is not text holds no JSON. */
  values() {
    const entries = this.#fields.map(({ name, value, isText, draft, first }) => {
      if (draft === first) return [name, value];
      if (isText || !draft.trim()) return [name, isText ? draft : undefined];
      try {
        return [name, parse(draft)];
      } catch {
        throw new Error(`${name} must be JSON, such as 12, true, "text" or [1, 2].`);
      }
    });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  view() {
    const one = (entry) => {
      const { name, schema, isText } = entry;
      const placeholder = schema.default == null ? null : pretty(schema.default);
      const props = { ...bound(entry, "draft"), rows: 1, placeholder, spellcheck: "false" };
      return field(name, h(isText ? "textarea" : "textarea.code", props), schema.description);
    };
    return this.#fields.length > 0 && h("div.fields", this.#fields.map(one));
  }
}
