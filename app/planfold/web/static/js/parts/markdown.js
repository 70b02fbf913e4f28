// The Markdown that answers use, made into elements. HTML stays text, and no image is fetched.

import { h } from "../dom.js";
import { table } from "./value.js";

const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +(.*)/;
const HEADING = /^#{1,6} +(.*)/;
const FENCE = /^ *```/;
const RULE = /^ *([-*_])\1{2,} *$/;
const TABLE_RULE = /^[ |:]*-[ |:-]*$/;
const INLINE = new RegExp(
  [
    /`(?<code>[^`\n]+)`/,
    /\*\*(?<strong>[^\n]{1,500}?)\*\*/,
    /(?<![\w*])\*(?<em>[^\s*](?:[^*\n]{0,300}[^\s*])?)\*(?![\w*])/,
    /\[(?<label>[^[\]\n]{1,300})\]\((?<url>https?:\/\/(?:[^\s()]|\([^\s()]*\))+)\)/,
    /\[(?<cited>(?:[^[\]\n]|\[\d+\]){1,300})\]/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/** `cite` is given what stands in square brackets, and gives an element if it is a citation. */
export function markdown(text, cite) {
  const lines = text.split(/\r?\n/);
  const blocks = [];
  let at = 0;
  const take = (belongs) => {
    const from = at;
    while (at < lines.length && belongs(lines[at])) at += 1;
    return lines.slice(from, at);
  };
  const spans = (words) => inline(words, cite);
  const cells = (row) =>
    row
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|")
      .map((c) => spans(c.trim()));
  const opensTable = () =>
    [0, 1].every((n) => lines[at + n]?.includes("|")) && TABLE_RULE.test(lines[at + 1]);
  const isProse = (line) =>
    line.trim() &&
    ![ITEM, HEADING, FENCE, RULE, /^>/].some((start) => start.test(line)) &&
    !opensTable();
  while (at < lines.length) {
    const line = lines[at];
    if (isProse(line)) {
      blocks.push(h("p", spans(take(isProse).join("\n"))));
    } else if (FENCE.test(line)) {
      at += 1;
      blocks.push(h("pre", { tabindex: 0 }, take((next) => !FENCE.test(next)).join("\n")));
      at += 1;
    } else if (opensTable()) {
      const [heads, , ...rows] = take((next) => next.includes("|"));
      blocks.push(table(cells(heads), rows.map(cells)));
    } else if (ITEM.test(line)) {
      blocks.push(
        list(
          take((next) => ITEM.test(next) || /^ +[^ `]/.test(next)),
          spans,
        ),
      );
    } else if (line.startsWith(">")) {
      const quoted = take((next) => next.startsWith(">")).map((one) => one.slice(1).trim());
      blocks.push(h("blockquote", spans(quoted.join("\n"))));
    } else {
      if (line.trim())
        blocks.push(RULE.test(line) ? h("hr") : h("h3", spans(HEADING.exec(line)[1])));
      at += 1;
    }
  }
  return blocks;
}

function list(lines, spans) {
  const [, indent, mark] = ITEM.exec(lines[0]);
  const items = [];
  for (const line of lines) {
    const item = ITEM.exec(line);
    if (item && item[1].length <= indent.length) items.push({ text: item[3], inner: [] });
    else if (item || items.at(-1).inner.length) items.at(-1).inner.push(line);
    else items.at(-1).text += `\n${line.trim()}`;
  }
  const drawn = items.map(({ text, inner }) =>
    h("li", spans(text), inner.length > 0 && list(inner, spans)),
  );
  return /\d/.test(mark) ? h("ol", { start: parseInt(mark, 10) }, drawn) : h("ul", drawn);
}

function inline(text, cite) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    const { code, strong, em, label, url, cited } = match.groups;
    const link = { href: url, title: url, target: "_blank", rel: "noopener noreferrer" };
    const piece =
      (code && h("code", code)) ||
      (strong && h("strong", inline(strong, cite))) ||
      (em && h("em", inline(em, cite))) ||
      (label ? h("a", link, label) : cite(cited));
    pieces.push(text.slice(end, match.index), piece || match[0]);
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}
