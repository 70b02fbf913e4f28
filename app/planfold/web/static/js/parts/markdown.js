// Markdown as elements. markdown-it reads it, and none of its HTML is used: its tokens become
// descriptions with only the attributes named here. So HTML stays text, and no image is fetched.

import MarkdownIt from "../../vendor/markdown-it/markdown-it.min.js";
import { h } from "../dom.js";

const CITATION = /\[((?:[^[\]\n]|\[\d+\]){1,300})\](?!\((?:https?|mailto):)/y;
const TASK = /^\[([ xX])\] /;

const reader = new MarkdownIt({ html: false, linkify: true });
reader.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);
// Or else a file such as report.py would be taken for a site.
reader.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
reader.inline.ruler.before("link", "citation", (state, isProbing) => {
  CITATION.lastIndex = state.pos;
  const match = !isProbing && !state.linkLevel && CITATION.exec(state.src);
  const view = match && CITATION.lastIndex <= state.posMax && state.env.cite(match[1]);
  if (!view) return false;
  state.pos += match[0].length;
  state.push("citation", "", 0).meta = view;
  return true;
});

const code = ({ content }) => h("pre", { tabindex: 0 }, h("code", content));
const LEAVES = {
  inline: ({ children }) => elementsOf(children),
  citation: ({ meta }) => meta,
  code_inline: ({ content }) => h("code", content),
  code_block: code,
  fence: code,
  softbreak: () => "\n",
  hardbreak: () => h("br"),
  hr: () => h("hr"),
  image: (token) => link(token.attrGet("src"), token.content || "image"),
};

/** `cite` is given what stands in square brackets, and gives an element if it is a citation. */
export const markdown = (text, cite) => elementsOf(reader.parse(text, { cite }));

function elementsOf(tokens) {
  const open = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting > 0) open.push({ token, children: [] });
    else {
      const view = token.nesting
        ? branch(open.pop())
        : (LEAVES[token.type]?.(token) ?? token.content);
      if (view === "") continue;
      const opensItem = open.at(-1).token?.tag === "p" && open.at(-2).token?.tag === "li";
      const { children } = open.at(-1);
      children.push(opensItem && !open.at(-2).children.length ? withTaskBox(view) : view);
    }
  }
  return open[0].children;
}

function branch({ token, children }) {
  const { tag } = token;
  // The paragraphs of a tight list.
  if (token.hidden) return children;
  if (tag === "a") return link(token.attrGet("href"), children);
  if (tag === "ol") return h("ol", { start: token.attrGet("start") }, children);
  if (tag === "table") return h("div.table", { tabindex: 0 }, h("table", children));
  // The page's own headings rank above an answer's.
  if (/^h\d$/.test(tag)) return h(`h${Math.min(6, Number(tag[1]) + 2)}`, children);
  const side = token.attrGet("style")?.split(":")[1];
  return h(tag, { style: side && { "text-align": side } }, children);
}

const link = (href, words) =>
  h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, words);

/** markdown-it leaves GFM's task lists to plugins. */
function withTaskBox([first, ...rest]) {
  const mark = typeof first === "string" && TASK.exec(first)?.[1];
  if (!mark) return [first, rest];
  const box = h("input", { type: "checkbox", disabled: true, checked: mark !== " " });
  return [box, first.replace(TASK, " "), rest];
}
