"""Citations in an answer: keeps those that the evidence bears out, and drops the rest."""

import re
from collections.abc import Mapping

from planfold_graphs.basics.values import to_json
from planfold_graphs.contract.fields import Citation
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.contract.run import StepResult
from planfold_graphs.plan.scanning import NAME

_PATH = rf"{NAME}(?:\[\d+\])?(?:\.{NAME}(?:\[\d+\])?)*"
# Code is matched first so that it is left alone.
_MARK = re.compile(
    r"```.*?(?:```|$)|`[^`\n]*`| ?\[((?:[^\[\]\n]|\[\d+\]){1,300})\]"
    r"(?:\((?P<link>https?://(?:[^\s()]|\([^\s()]*\))+)\)|(?!\())",
    re.DOTALL,
)
_STEP_AND_SOURCE = re.compile(rf"({_PATH})(?::\s+(.+))?")
_LIKE_A_STEP = re.compile(r"(s|step ?)\d+(_\d+)?", re.IGNORECASE)
_LIKE_A_SOURCE = re.compile(r"sources?:\s*(.+)|(https?://\S+|\S+\.[A-Za-z]\w{1,4})", re.IGNORECASE)


class CitationChecker:
    def __init__(self, results: Mapping[str, StepResult], request: RunRequest) -> None:
        self._results = results
        # A link that the caller gave is not made up, though no step returned it.
        self._given = to_json([request.goal, request.context, request.resources, request.params])
        self._texts: dict[str, str] = {}

    def check(self, text: str) -> tuple[str, list[Citation]]:
        """`text` without its false citations, and the true ones."""
        found: list[Citation] = []

        def keep_link(match: re.Match[str]) -> str:
            if (citation := self._cited(match["link"])) and citation not in found:
                found.append(citation)
            is_known = citation or match["link"] in self._given or not self._results
            return match[0] if is_known else match[0][: match[0].index("[")] + match[1]

        def keep(match: re.Match[str]) -> str:
            if match["link"]:
                return keep_link(match)
            parts = [part.strip() for part in re.split(r"[,;]", match[1] or "")]
            if match[1] is None or not self._is_citation(parts[0]):
                return match[0]
            # A source can hold a comma.
            parts = [match[1]] if ":" in match[1] and self._cited(match[1]) else parts
            true = {part: citation for part in parts if (citation := self._cited(part))}
            found.extend(citation for citation in true.values() if citation not in found)
            marks = (
                f"[{c.step_id}: {c.source}]" if c.source else f"[{c.step_id}]"
                for c in true.values()
            )
            return match[0][: match[0].index("[")] + "".join(marks) if true else ""

        return _MARK.sub(keep, text), found

    def stripped(self, text: str) -> str:
        """`text` without the citations of steps."""

        def keep(match: re.Match[str]) -> str:
            names_a_step = (match[1] or "").partition(": ")[0] in self._results
            return "" if names_a_step and not match["link"] else match[0]

        return _MARK.sub(keep, self.check(text)[0]).strip()

    def _is_citation(self, part: str) -> bool:
        name = part.partition(": ")[0]
        return name in self._results or bool(
            _LIKE_A_STEP.fullmatch(name) or _LIKE_A_SOURCE.fullmatch(part)
        )

    def _cited(self, part: str) -> Citation | None:
        if (named := _STEP_AND_SOURCE.fullmatch(part)) and named[1] in self._results:
            is_true = self._has_returned(named[1], named[2] or "")
            return Citation(step_id=named[1], source=named[2]) if is_true else None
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
