"""Citations and links in an answer: keeps those that the evidence bears out, and drops the rest."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from planfold_graphs.basics.values import to_json
from planfold_graphs.contract.fields import Citation
from planfold_graphs.contract.run import StepResult
from planfold_graphs.plan.scanning import NAME

_PATH = rf"{NAME}(?:\[\d+\])?(?:\.{NAME}(?:\[\d+\])?)*"
# Chinese goes on after a URL with no space, and a sentence's punctuation is no part of one.
_URL = re.compile(
    r"<https?://[^\s<>]+>|https?://(?:[!#-'*-;=?-Z^_a-z~\u00c0-\u06ff]|\([^\s()]*\))+"
    r"(?<![.,;:!?'*_])"
)
# Code is matched first so that it is left alone.
_MARK = re.compile(
    r"```.*?(?:```|$)|`[^`\n]*`"
    r"|(?P<space> ?)(?P<mark>[\[【［](?P<text>(?:[^\[\]【】［］\n]|\[\d+\]){1,300})[\]】］])"
    r'(?:\((?P<link>https?://(?:[^\s()]|\([^\s()]*\))+)(?: "[^"\n]*")?\)|(?!\())'
    rf"|(?P<url>{_URL.pattern})",
    re.DOTALL,
)
_COLON = r"(?::\s+|：\s*)"
_STEP_AND_SOURCE = re.compile(rf"({_PATH})(?:{_COLON}(.+))?")
_LIKE_A_STEP = re.compile(r"(s|step ?)\d+(_\d+)?", re.IGNORECASE)
_LIKE_A_SOURCE = re.compile(r"sources?:\s*(.+)|(https?://\S+|\S+\.[A-Za-z]\w{1,4})", re.IGNORECASE)
# Words that want a noun after them. A bare "in" or "on" may end a claim, as in "logged in".
_LEADS_IN = re.compile(
    r"(?:\b(?:from|per|see|via|of|(?:according|refer) to|(?:is|are|results?|based|found|shown"
    r"|seen|given|stated|listed|noted|described|mentioned|reported|returned|provided|indicated"
    r"|confirmed|failure|error) (?:in|by)|based on|(?-i:In))"
    r"|(?P<chinese>根据|依据|来自|参见|详见))$",
    re.IGNORECASE,
)
_ONE_MARK = re.compile(r"\[(?:[^\[\]\n]|\[\d+\])+\]")
# A heading such as "References:", marks, and a call as it stood in the prompt; each may be missing.
_APPENDIX_LINE = re.compile(
    r"[-*_#\s]*(?:(?i:step|reference|source|citation|result)(?:s|\(s\))?[*_]*:[*_ ]*)?"
    rf"(?:(?P<marks>(?:{_ONE_MARK.pattern}[, ]*)+)(?:\w+\(.*\)(?: = .*)?|\.)?)?\s*"
)
_OPENS = re.compile(r"(?:^|[.!?:\n])[\s*#>\"“-]*$")
_GOES_ON = re.compile(r" \w")
_LOOK_BACK = 40


class CitationChecker:
    """`given` is what the model was told beside the results. A link in it is not made up."""

    def __init__(self, results: Mapping[str, StepResult], given: Any) -> None:
        self._results, self._given = results, given
        self._texts: dict[str, str] = {}
        self._held: dict[str, bool] = {}

    def check(self, text: str, *, with_marks: bool = True) -> tuple[str, list[Citation]]:
        """`text` without its false citations and made-up links, and the true citations."""
        found: list[Citation] = []

        def keep(match: re.Match[str]) -> str:
            if not match["mark"]:
                return self._url(match) if match["url"] else match[0]
            if link := match["link"]:
                found.extend(filter(None, [self._cited(link)]))
                plain = match["space"] + _URL.sub(self._url, match["text"])
                return match[0] if self._holds(link.rstrip("/")) else plain
            if not self._is_citation(match):
                return _URL.sub(self._url, match[0])
            true, noun = self._true(match["text"]), _stand_in(match)
            if noun and not true:
                true = self._true(_name(match["text"]))
            found.extend(true)
            if with_marks and true:
                return match["space"] + "".join(map(_mark, true))
            return match["space"] + (", ".join(map(self._in_words, true)) or noun) if noun else ""

        checked = _MARK.sub(keep, self._without_appendix(text))
        return checked, list({_mark(citation): citation for citation in found}.values())

    def stripped(self, text: str) -> str:
        """`text` without the citations of steps."""
        return self.check(text, with_marks=False)[0].strip()

    def _without_appendix(self, text: str) -> str:
        """A small model goes on to list its steps and copy their lines. Only the marks are kept."""
        lines, marks = text.rstrip().split("\n"), list[str]()
        kept = len(lines)
        while kept > 1 and (line := _APPENDIX_LINE.fullmatch(lines[kept - 1])):
            named = re.findall(rf"\[({_PATH})(?:{_COLON}[^\]]*)?\]", line["marks"] or "")
            if not all(name in self._results for name in named):
                break
            kept, marks = kept - 1, [line["marks"] or "", *marks]
        said, each = "\n".join(lines[:kept]).rstrip(), _ONE_MARK.findall("".join(marks))
        if not (each and said) or said.endswith((":", "：", "```")):
            return text
        new = "".join(mark for mark in dict.fromkeys(each) if mark not in said)
        end = len(said.rstrip(".!?"))
        return f"{said[:end]} {new}{said[end:]}" if new else said

    def _url(self, match: re.Match[str]) -> str:
        return match[0] if self._holds(match[0].strip("<>/")) else "(link removed)"

    def _holds(self, text: str) -> bool:
        if text not in self._held:
            self._held[text] = to_json(text)[1:-1] in self._everything
        return self._held[text]

    @cached_property
    def _everything(self) -> str:
        seen = [(r.output, r.args, r.error and r.error.message) for r in self._results.values()]
        # A result may be JSON text that escapes its slashes.
        return to_json([self._given, seen]).replace("\\\\/", "/")

    def _is_citation(self, match: re.Match[str]) -> bool:
        first = _parts(match["text"])[0]
        if (name := _name(first)) in self._results:
            return True
        is_like = _LIKE_A_STEP.fullmatch(name) or _LIKE_A_SOURCE.fullmatch(first)
        is_title = name[:1].isupper() and _opens_a_sentence(match)
        return bool(is_like) and not is_title and not self._holds(match["mark"])

    def _true(self, text: str) -> list[Citation]:
        # A source can hold a comma.
        parts = [text] if re.search("[:：]", text) and self._cited(text) else _parts(text)
        return list(filter(None, map(self._cited, dict.fromkeys(parts))))

    def _in_words(self, citation: Citation) -> str:
        return citation.source or self._results[citation.step_id].tool or "an earlier step"

    def _cited(self, part: str) -> Citation | None:
        if (named := _STEP_AND_SOURCE.fullmatch(part)) and named[1] in self._results:
            path, source = named.groups()
            # Models copy the call that stands beside a step's id in their prompt.
            if source and source.partition("(")[0] == self._results[path].tool:
                source = None
            is_true = self._has_returned(path, source or "")
            return Citation(step_id=path, source=source) if is_true else None
        if bare := _LIKE_A_SOURCE.fullmatch(part):
            source = bare[1] or bare[2]
            if source in self._results:
                return self._cited(source)
            steps = (path for path in self._results if self._has_returned(path, source))
            return next((Citation(step_id=path, source=source) for path in steps), None)
        return None

    def _has_returned(self, path: str, source: str) -> bool:
        result = self._results[path]
        if result.status != "completed" or not source:
            return result.status == "completed"
        if path not in self._texts:
            # A step that read a file or a page returned that source, whether or not it says so.
            args = result.args if isinstance(result.args, dict) else {}
            self._texts[path] = to_json([result.output, args.get("path"), args.get("url")])
        return to_json(source)[1:-1] in self._texts[path]


def _parts(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,;，；、]", text)]


def _name(part: str) -> str:
    return re.split(_COLON, part, maxsplit=1)[0]


def _mark(cited: Citation) -> str:
    return f"[{cited.step_id}: {cited.source}]" if cited.source else f"[{cited.step_id}]"


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - _LOOK_BACK) : match.start()]


def _opens_a_sentence(match: re.Match[str]) -> bool:
    return bool(_OPENS.search(_before(match)) and _GOES_ON.match(match.string, match.end()))


def _stand_in(match: re.Match[str]) -> str:
    """What takes a false citation's place where its sentence would break without it."""
    if lead := _LEADS_IN.search(_before(match)):
        return "未经核实的来源" if lead["chinese"] else "an unverified source"
    is_subject = _opens_a_sentence(match) and match.string[match.end() + 1].islower()
    return "An unverified source" if is_subject else ""
