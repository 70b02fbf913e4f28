// The names that the references in a text start from. A field inside a filter is not one.

const NAME = String.raw`[\p{L}_][\p{L}\p{N}_]*`;
const SEGMENT = String.raw`\.[\p{L}\p{N}_$@#:-]+(?: [\p{L}\p{N}_]+)*|\[(?:-?\d+|\*|"[^"]*"|'[^']*')\]`;
const PLAIN = String.raw`\$\{\s*(?<root>${NAME})(?:${SEGMENT})*\s*\}`;
const IN_TEXT = new RegExp(String.raw`${PLAIN}|\$?\$\{|\\['"\x60\\]|['"\x60]`, "gu");
const IN_FILTER = new RegExp(
  String.raw`${PLAIN}|\$\{|\.\s*(?:[\p{L}\p{N}_@#-]+\s*\(?|[[{])|\d[\w.]*|"(?<quoted>${NAME})"(?=\s*[.[])` +
    String.raw`|(?<name>${NAME})(?<label>\s*[(:])?|\[\?|\|\||&&|\S`,
  "gu",
);
const NOT_NAMES = /^(true|false|null|True|False|None|and|or|AND|OR)$/;

export function namesIn(text) {
  const names = [];
  // What is open: quotes, and brackets with whether a bare name in them is a step.
  const open = [];
  const enter = (isRoot) => open.push({ startsAtRoot: isRoot, isRoot });
  for (let position = 0; ; ) {
    const inner = open.at(-1);
    const pattern = !inner || inner.quote ? IN_TEXT : IN_FILTER;
    pattern.lastIndex = position;
    const match = pattern.exec(text);
    if (!match) return names;
    position = pattern.lastIndex;
    const [word] = match;
    const { root, quoted, name, label } = match.groups;
    if (root) names.push(root);
    else if (word === "${") enter(true);
    else if (pattern === IN_TEXT) {
      if (word === inner?.quote) open.pop();
    } else if (/^['"`]$/.test(word)) open.push({ quote: word });
    else if (/[([{]$|^\[\?/.test(word)) enter(inner.isRoot && word !== "[?" && word[0] !== ".");
    else if (/^[)\]}]$/.test(word)) open.pop();
    else if (word === "|" || word === "&") inner.isRoot = false;
    else if (word === ",") inner.isRoot = inner.startsAtRoot && !inner.takesKey;
    else if (inner.isRoot && (quoted || (name && !label && !NOT_NAMES.test(name))))
      names.push(quoted ?? name);
    // These take a field, with or without its &.
    if (label && /^(sort|min|max)_by$/.test(name) && word.endsWith("(")) open.at(-1).takesKey = true;
    if (name === "map" && word.endsWith("(")) open.at(-1).isRoot = false;
  }
}
