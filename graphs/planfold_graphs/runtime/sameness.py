"""What a write is about, and whether a call may be an earlier write in other words."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from planfold_graphs.basics.values import digest, plain, to_text
from planfold_graphs.plan.references import has_reference
from planfold_graphs.runtime.writes import WriteRecord
from planfold_graphs.tools.invocation import essential, fingerprint
from planfold_graphs.tools.tool import Args, Tool


def _named(words: str) -> re.Pattern[str]:
    """Matches a name that has one of these words, in snake case or camel case."""
    return re.compile(rf"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{words})(?![a-z])")


_ID, _IDS = _named("id"), _named("ids")
_REASON = _named("reason|cause|why|justification|explanation|memo")
_TEXT = _named("note|comment|remark|message|description|summary|body|text|content")
_QUANTITY = _named("amount|total|sum|price|cents|quantity|qty|count|value|limit|size|n")
_TIME_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d")
CLOCK = _named("now|clock|time|timestamp|date|datetime|today")


def leaves(value: Any, path: str = "") -> Args:
    """The values inside objects, by dotted path."""
    is_rows = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    if not (isinstance(value, dict) or is_rows):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    inner = (leaves(item, f"{path}.{name}" if path else str(name)) for name, item in parts)
    return {name: leaf for found in inner for name, leaf in found.items()}


def spelling(value: Any) -> str:
    """Case, marks around an id, and the point in 10.0 do not count."""
    return to_text(plain(value)).casefold().strip(" \t\n#'\"")


def asides(args: Args) -> list[str]:
    """The texts of a call that moves an amount for an id. They only say what it is for."""
    found = leaves(args)
    return [*_like(_TEXT, found)] if _like(_ID, found) and _like(_QUANTITY, found) else []


def is_named_in(values: Collection[str], text: str) -> bool:
    folded = text.casefold()
    return all(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", folded) for value in values)


class ToolWrites:
    """A run's writes of one tool, compared by the schema that the tool has now."""

    def __init__(self, tool: Tool) -> None:
        self.tool, schema = tool, tool.parameters
        self._required = [
            n for n in schema.get("properties", {}) if n in schema.get("required", ())
        ]
        self._by_call: dict[str | None, dict[WriteRecord, None]] = defaultdict(dict)
        # By subject, and then by author. Under None are those whose subject may be any.
        self._by_subject: dict[str | None, dict[tuple[int, str], list[WriteRecord]]] = {}
        self._authors: set[tuple[int, str]] = set()

    def add(self, record: WriteRecord) -> None:
        self._authors.add(record.author)
        for args in record.versions:
            for call in (record.marks.call, fingerprint(self.tool, args)):
                self._by_call[call][record] = None
            authors = self._by_subject.setdefault(self._bucket(args, record.marks.worded), {})
            authors.setdefault(record.author, []).append(record)

    def with_fingerprint(self, call: str) -> list[WriteRecord]:
        return list(self._by_call.get(call, ()))

    def near(
        self, args: Args, worded: Collection[str], but_by: tuple[int, str] | None
    ) -> Iterator[WriteRecord]:
        """The writes that could have this call's subject, but for one author's."""
        if self._authors <= {but_by}:
            return
        bucket = self._bucket(args, worded)
        for subject in self._by_subject if bucket is None else (bucket, None):
            for author, records in self._by_subject.get(subject, {}).items():
                yield from records if author != but_by else ()

    def subject(self, args: Args) -> dict[str, str]:
        """The values that say what a call is about."""
        given = essential(self.tool, args)
        found = leaves(
            {name: given[name] for name in self.tool.key or self._required if name in given}
        )
        if not self.tool.key:
            ids = _like(_ID, found) or _like(_IDS, found) or _like(_ID, leaves(given))
            names = [n for n, value in found.items() if type(value) in (str, int, list)]
            firm = [n for n in names if not any(p.search(n) for p in (_REASON, _TEXT, _QUANTITY))]
            found = ids or {name: found[name] for name in firm[:1]}
        return {name: spelling(value) for name, value in found.items()}

    def has_subject(self, args: Args) -> bool:
        """A call that failed for a bad argument or reference may have none."""
        values = self.subject(args).values() or args.values()
        return all(name in args for name in self._required) and not any(map(has_reference, values))

    def has_key_of(self, record: WriteRecord, args: Args) -> bool:
        return bool(self.tool.key) and self.subject(args) in map(self.subject, record.versions)

    def may_be_same(
        self, record: WriteRecord, args: Args, worded: Collection[str], *, has_seen_it: bool
    ) -> bool:
        """An author who `has_seen_it` succeed means another text to be another write."""
        loose, subject = (*worded, *record.marks.worded), self.subject(args)
        new = leaves(essential(self.tool, args))

        def is_alike(earlier: Args) -> bool:
            old = leaves(essential(self.tool, earlier))
            changed = [
                n for n in {*old, *new} if old.get(n) != new.get(n) and not _is_within(n, loose)
            ]
            firm = [
                n
                for n in changed
                if n in subject or not _is_wording(n, old.get(n), new.get(n), has_seen_it)
            ]
            # An argument that only one of them has was added, left out or renamed.
            gone, come = ({digest(one[n]) for n in firm if n in one} for one in (old, new))
            return not any(n in old and n in new for n in firm) and (gone <= come or come <= gone)

        return self.has_key_of(record, args) or any(map(is_alike, record.versions))

    def _bucket(self, args: Args, worded: Collection[str]) -> str | None:
        subject = self.subject(args)
        is_firm = self.has_subject(args) and not any(_is_within(name, worded) for name in subject)
        return digest(subject) if is_firm else None


def _like(pattern: re.Pattern[str], values: Args) -> Args:
    return {
        path: value for path, value in values.items() if pattern.search(path.rpartition(".")[2])
    }


def _is_within(path: str, parts: Collection[str]) -> bool:
    return any(f"{path}.".startswith(f"{part}.") for part in parts)


def _is_wording(name: str, old: Any, new: Any, has_seen_it: bool) -> bool:
    """A planner or an agent words its own texts afresh, as a model step does."""
    if not (isinstance(old, str | None) and isinstance(new, str | None)):
        return False
    is_free = _TEXT.search(name) or " " in f"{old}{new}" or _TIME_STAMP.match(new or "")
    return bool(_REASON.search(name) or (is_free and not has_seen_it))
