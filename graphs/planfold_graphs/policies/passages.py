"""What searches retrieved, as passages with ids, and the claims for which a draft cites them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from planfold_graphs.basics.values import is_empty, preview
from planfold_graphs.contract.fields import Citation
from planfold_graphs.contract.run import StepResult, is_top_level
from planfold_graphs.plan.paths import parsed_if_json

_HITS_A_SEARCH = 10
_SOURCE_FIELDS = ("source", "url", "path", "id")
# The longest that a citation in an answer can hold, and none of the marks that would end one.
_CITABLE = re.compile(r"[^\[\]\n]{1,200}")
_ID = r"[A-Za-z_]\w*\.\d+"
_MARKS = re.compile(rf"(?: ?[\[【［]{_ID}(?:[,;，；、] ?{_ID})*[\]】］](?!\())+")
_SENTENCE_START = re.compile(r"(?<=[.!?。])\s+|\n+")


@dataclass(frozen=True)
class Passage:
    id: str
    step_id: str
    source: str | None
    content: Any

    def line(self, size: int) -> str:
        return f"[{self.id}] {preview(self.content, size)}"


@dataclass
class Cited:
    """A draft whose marks, such as [q1.2], have become citations of steps and sources."""

    text: str = ""
    claims: list[tuple[str, Passage]] = field(default_factory=list)
    # The ids that name nothing that was retrieved.
    unknown: list[str] = field(default_factory=list)

    @property
    def references(self) -> list[Citation]:
        sources = dict.fromkeys((passage.step_id, passage.source) for _, passage in self.claims)
        return [Citation(step_id=step_id, source=source) for step_id, source in sources]


def passages_in(results: Mapping[str, StepResult]) -> dict[str, Passage]:
    """Each item of a list is a passage, and so is any other result."""
    found = {}
    for path, result in results.items():
        if result.status == "completed" and is_top_level(path):
            for number, hit in enumerate(_hits(parsed_if_json(result.output))[:_HITS_A_SEARCH], 1):
                passage = Passage(f"{path}.{number}", path, next(_sources(hit), None), hit)
                found[passage.id] = passage
    return found


def cite(
    text: str,
    listed: list[str],
    passages: Mapping[str, Passage],
    refuted: list[tuple[str, str]],
) -> Cited:
    """Check a draft's citations. `refuted` holds the claims and passage ids to leave uncited."""
    cited, marked = Cited(), set()

    def marks(claim: str, ids: list[str]) -> str:
        marked.update(ids)
        cited.unknown += [id_ for id_ in ids if id_ not in passages]
        true = [passages[id_] for id_ in ids if id_ in passages and (claim, id_) not in refuted]
        cited.claims += [(claim, one) for one in true if (claim, one) not in cited.claims]
        names = dict.fromkeys(f"{p.step_id}: {p.source}" if p.source else p.step_id for p in true)
        return " " * bool(names) + "".join(f"[{name}]" for name in names)

    def replace(match: re.Match[str]) -> str:
        ids = re.findall(_ID, match[0])
        if not any(id_ in passages or re.fullmatch(r"q[\d_]+\.\d+", id_) for id_ in ids):
            return match[0]  # such as a version, [v1.2]
        before = _MARKS.sub("", text[: match.start()]).strip()
        return marks(_SENTENCE_START.split(before)[-1], ids)

    cited.text = _MARKS.sub(replace, text)
    # A reference that stands at no claim is a reference for the whole text.
    by_source = {passage.source: id_ for id_, passage in reversed(list(passages.items()))}
    used = {passages[id_].source for id_ in marked if id_ in passages}
    names = (name.strip(" []") for name in listed)
    rest = [by_source.get(name, name) for name in names if name and name not in marked | used]
    cited.text += marks(_MARKS.sub("", text).strip(), rest)
    return cited


def _hits(output: Any) -> list[Any]:
    if isinstance(output, dict) and isinstance(output.get("results"), list):
        output = output["results"]
    return [hit for hit in (output if isinstance(output, list) else [output]) if not is_empty(hit)]


def _sources(hit: Any) -> Iterator[str]:
    for name in _SOURCE_FIELDS if isinstance(hit, dict) else ():
        if isinstance(hit.get(name), str) and _CITABLE.fullmatch(hit[name].strip()):
            yield hit[name].strip()
