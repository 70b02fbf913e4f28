// A tool's arguments or output: text as it is, rows as a table, the rest as JSON.

import { h } from "../dom.js";
import { count } from "../format.js";
import { asText, isRecord, pretty } from "../json.js";
import { button, download } from "./controls.js";

const MOST = { characters: 20_000, rows: 100, columns: 12 };
const LONG_TEXT = 200;
const TOKEN = /("(?:[^"\\]|\\.)*"?:?)/;
const DRAWN = new WeakMap();

export function valueView(value, { isWhole = false } = {}) {
  if (value === null || typeof value !== "object") return draw(value, isWhole);
  if (isWhole) return draw(value, true);
  if (!DRAWN.has(value)) DRAWN.set(value, draw(value, false));
  return DRAWN.get(value);
}

function draw(value, isWhole) {
  const isText = typeof value === "string";
  const text = isText ? value : pretty(value, 44);
  const columns = !isWhole && text.length <= 10 * MOST.characters && columnsOf(value);
  const shown = isWhole ? text : text.slice(0, MOST.characters);
  const isCut = columns ? value.length > MOST.rows : shown.length < text.length;
  const size = columns ? count(value.length, "row") : count(text.length, "character");
  const save = () => download(isText ? "value.txt" : "value.json", text);
  return h(
    "div.value",
    columns
      ? table(
          columns,
          value.slice(0, MOST.rows).map((row) => columns.map((c) => asText(row[c]))),
        )
      : h("pre", { tabindex: 0 }, isText ? shown || h("i", "empty text") : coloured(shown)),
    isCut && button(`Download all ${size}`, save, { look: "quiet", symbol: "download" }),
  );
}

function columnsOf(value) {
  if (!Array.isArray(value) || value.length < 2 || !value.every(isRecord)) return null;
  const columns = Object.keys(value[0]);
  const isFlat = (cell) => !isRecord(cell) && !Array.isArray(cell) && asText(cell).length < 200;
  const fits = (row) =>
    String(Object.keys(row)) === String(columns) && Object.values(row).every(isFlat);
  return columns.length && columns.length <= MOST.columns && value.every(fits) ? columns : null;
}

function table(heads, rows) {
  const row = (tag, cells) =>
    h(
      "tr",
      cells.map((cell) => h(tag, cell)),
    );
  const body = h(
    "tbody",
    rows.map((cells) => row("td", cells)),
  );
  return h("div.table", { tabindex: 0 }, h("table", h("thead", row("th", heads)), body));
}

const coloured = (json) =>
  json.split(TOKEN).map((piece, index) => {
    return index % 2 ? h(piece.endsWith('":') ? "span.name" : "span.string", piece) : piece;
  });

/** A value whole. Text has another face than the rest, so that "null" cannot pass for null. */
export function exactly(value, width = 40) {
  if (value === undefined) return h("i", "not given");
  if (value === "") return h("i", "empty text");
  const text = typeof value === "string" ? value : pretty(value, width);
  if (text.length > LONG_TEXT) return h("pre", { tabindex: 0 }, text);
  return h(typeof value === "string" ? "span" : "code", text);
}
