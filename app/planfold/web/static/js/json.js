// JSON that keeps integers too large for a double, so that an edit never changes an id.

export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && /^-?\d+$/.test(source) && !Number.isSafeInteger(value)
      ? JSON.rawJSON(source)
      : value,
  );
}

export const isRecord = (value) =>
  value != null && Object.getPrototypeOf(value) === Object.prototype;

export const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Indented JSON in which whatever fits on one line stays on one line. */
export function pretty(value, width = 60, indent = "") {
  const isList = Array.isArray(value);
  if (!isList && !isRecord(value)) return JSON.stringify(value) ?? "null";
  const inner = `${indent}  `;
  const parts = Object.entries(value).map(
    ([name, item]) => (isList ? "" : `${JSON.stringify(name)}: `) + pretty(item, width, inner),
  );
  const [open, close] = isList ? "[]" : "{}";
  const line = open + parts.join(", ") + close;
  if (!parts.length || (indent.length + line.length <= width && !line.includes("\n"))) return line;
  return `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${close}`;
}

/** Whether any text or number inside a value has `wanted`, which is in lower case, in it. */
export function holds(value, wanted) {
  if (Array.isArray(value) || isRecord(value)) {
    return Object.values(value).some((inner) => holds(inner, wanted));
  }
  return value != null && asText(value).toLowerCase().includes(wanted);
}
