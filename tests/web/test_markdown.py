"""Answers are drawn as the GFM spec says, but for HTML, which stays text."""

import json
from html.parser import HTMLParser
from pathlib import Path

from tests.web.driving import evaluate

EXAMPLES = json.loads(Path(__file__).with_name("gfm_examples.json").read_text())["examples"]
DRAW = """async (texts) => {
  const { h, mount } = await import("/console/js/dom.js");
  const { markdown } = await import("/console/js/parts/markdown.js");
  const cite = (mark) => mark.startsWith("s1") && h("cite", mark);
  const root = document.createElement("div");
  const views = texts.map((text) => h("div", markdown(text, cite)));
  await new Promise((mounted) => mount(root, () => h("div", { mounted }, views)));
  for (const box of root.querySelectorAll("input")) box.toggleAttribute("checked", box.checked);
  for (const cell of root.querySelectorAll("[style]")) cell.align = cell.style.textAlign;
  return [...root.firstChild.children].map((one) => one.innerHTML);
}"""
RANKED_LOWER = {"h1": "h3", "h2": "h4"}


class Structure(HTMLParser):
    """The elements with the attributes that carry meaning, and the text, exact within code."""

    def __init__(self, html):
        super().__init__()
        self.parts, self.in_code = [], False
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.in_code |= tag == "code"
        kept = {n: v for n, v in attributes if n in ("start", "align", "checked", "href")}
        if tag != "div":
            self.parts.append((RANKED_LOWER.get(tag, tag), kept))

    def handle_endtag(self, tag):
        self.in_code &= tag != "code"
        if tag not in ("div", "hr", "br"):
            self.parts.append((f"/{RANKED_LOWER.get(tag, tag)}",))

    def handle_data(self, text):
        if text := text if self.in_code else text.strip():
            self.parts.append(text)


def test_the_specs_examples_of_lists_tables_and_code(page, serve):
    # Only a link to the web is a link.
    texts = [text.replace(": /url", ": https://example.com") for _, text, _ in EXAMPLES]
    drawn = evaluate(page, serve(), DRAW, texts)

    assert len(EXAMPLES) > 140
    for (number, text, html), ours in zip(EXAMPLES, drawn, strict=True):
        if "<!--" in html:
            html = html.replace("<!-- -->", "<p>&lt;!-- --&gt;</p>")
        if 'href="`"' in html:  # a tag, which here is text
            html = "<p>&lt;a href=&quot;<code>&quot;&gt;</code></p>"
        assert Structure(ours).parts == Structure(html).parts, (number, text)


def test_citations_links_and_images(page, serve):
    site = "https://example.com/a"
    link = f'<a href="{site}">'
    cases = {
        "_so_ [s1: __init__.py] [s2]": "<em>so</em> <cite>s1: __init__.py</cite> [s2]",
        f"[s1: {site}][s1[0].a](late)": f"<cite>s1: {site}</cite><cite>s1[0].a</cite>(late)",
        "[s1]: late": "<cite>s1</cite>: late",
        f"[s1]({site}) `[s1]` {site} a.py": f"{link}s1</a><code>[s1]</code>{link}{site}</a>a.py",
        f"![chart]({site})": f"{link}chart</a>",
        "[a](javascript:x) [b](/v1) ![c](data:,)": "[a](javascript:x) [b](/v1) ![c](data:,)",
    }

    drawn = evaluate(page, serve(), DRAW, list(cases))

    wanted = [Structure(f"<p>{html}</p>").parts for html in cases.values()]
    assert [Structure(html).parts for html in drawn] == wanted
