"""One write as the ledger holds it, and telling whether a call is the same write."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.schemas import Schema, resolve
from planfold_graphs.basics.values import digest, preview, to_text
from planfold_graphs.contract.fields import Write
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.references import has_reference
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.tools.invocation import essential, fingerprint
from planfold_graphs.tools.tool import Args, Tool

_ID = re.compile(r"(^|_)(?i:id)$|[a-z]I[dD]$")
_FREE_TEXT = re.compile(r"reason|note|memo|comment|message|description|body|text", re.IGNORECASE)


@dataclass(eq=False)
class WriteRecord:
    write: Write
    # The `seq` of the entry that first shows it.
    number: int
    revision: int
    marks: CallMarks
    # The request in which a person was asked to approve it.
    request_id: str | None = None
    attempts: int = 0
    stand_in: "WriteRecord | None" = None

    @property
    def author(self) -> tuple[int, str]:
        return self.revision, self.marks.author

    @property
    def latest(self) -> "WriteRecord":
        """The last of the calls that took this one's place."""
        record = self
        while record.stand_in and record.stand_in.write.outcome != "withdrawn":
            record = record.stand_in
        return record

    @property
    def is_outstanding(self) -> bool:
        """Whether it stands in the way of `completed`."""
        return not {self.write.outcome, self.latest.write.outcome} & {"made", "withdrawn"}

    def needs_stand_in(self, but_for: "WriteRecord | None" = None) -> bool:
        return self.write.outcome in ("failed", "unknown") and self.latest in (self, but_for)

    @property
    def versions(self) -> list[Args]:
        """Its arguments as they were used, and as they were first proposed."""
        return [args for args in (self.write.args, self.write.proposed_args) if args is not None]


class ToolWrites:
    """A run's writes of one tool, compared by the schema that the tool has now."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self.subject_names = list(tool.key) or _first_identifier(tool.parameters)
        self._by_call: dict[str | None, dict[WriteRecord, None]] = defaultdict(dict)
        # By subject, and then by author. Under None are those whose subject may be any.
        self._by_subject: dict[str | None, dict[tuple[int, str], list[WriteRecord]]] = {}

    def add(self, record: WriteRecord) -> None:
        marks = record.marks
        for args in record.versions:
            for call in (marks.call, fingerprint(self._tool, args)):
                self._by_call[call][record] = None
            authors = self._by_subject.setdefault(self._bucket(args, marks.worded), {})
            authors.setdefault(record.author, []).append(record)

    def equal_to(self, args: Args) -> list[WriteRecord]:
        return list(self._by_call.get(fingerprint(self._tool, args), ()))

    def near(
        self, args: Args, worded: Collection[str], author: tuple[int, str]
    ) -> Iterator[WriteRecord]:
        """The writes of other authors that could have this call's subject."""
        bucket = self._bucket(args, worded)
        for subject in self._by_subject if bucket is None else (bucket, None):
            for other, records in self._by_subject.get(subject, {}).items():
                yield from records if other != author else ()

    def subject(self, args: Args) -> str:
        """What a call is about, such as its order. Case and marks around an id do not count."""
        given = essential(self._tool, args)
        values = (to_text(given.get(name)).casefold() for name in self.subject_names)
        return "\n".join(value.strip(" \t\n#'\"") for value in values)

    def is_named_in(self, args: Args, text: str) -> bool:
        parts = self.subject(args).split("\n")
        return all(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text.casefold()) for part in parts)

    def has_subject(self, args: Args) -> bool:
        """A call that failed for a bad argument or reference may have none."""
        return all(name in args and not has_reference(args[name]) for name in self.subject_names)

    def may_be_same(self, record: WriteRecord, args: Args, worded: Collection[str]) -> bool:
        loose = {*worded, *record.marks.worded}
        return any(self._are_alike(earlier, args, loose) for earlier in record.versions)

    def _are_alike(self, earlier: Args, args: Args, loose: set[str]) -> bool:
        if self._tool.key and self.subject(earlier) == self.subject(args):
            return True
        old, new = essential(self._tool, earlier), essential(self._tool, args)
        changed = [n for n in {*old, *new} - loose if old.get(n) != new.get(n)]
        firm = [n for n in changed if not self._is_wording(n, old.get(n), new.get(n))]
        # An argument that only one of them has was added, left out or renamed.
        gone, come = ({digest(one[n]) for n in firm if n in one} for one in (old, new))
        return not any(n in old and n in new for n in firm) and (gone <= come or come <= gone)

    def _is_wording(self, name: str, *values: Any) -> bool:
        """A planner or an agent words its own texts afresh, as a model step does."""
        if name in self.subject_names or not all(isinstance(v, str | None) for v in values):
            return False
        return _is_free_text(name) or any(" " in value for value in values if value)

    def _bucket(self, args: Args, worded: Collection[str]) -> str | None:
        is_firm = self.has_subject(args) and set(worded).isdisjoint(self.subject_names)
        return self.subject(args) if is_firm else None


def _first_identifier(schema: Schema) -> list[str]:
    """For a tool with no `key`: its first required argument that is an id, or else a name."""
    required = [name for name in schema.get("properties", {}) if name in schema.get("required", ())]
    texts = [
        n for n in required if resolve(schema["properties"][n], schema).get("type") == "string"
    ]
    return [*filter(_ID.search, required), *(n for n in texts if not _is_free_text(n))][:1]


def _is_free_text(name: str) -> bool:
    return bool(_FREE_TEXT.search(name)) and not _ID.search(name)


def told(write: Write) -> str:
    """A write and what came of it, in one line."""
    said = {
        "made": "was made",
        "rejected": "was rejected",
        "unknown": "may or may not have taken effect",
        "pending": "is under way or waits for a decision",
    }.get(write.outcome, "was not made")
    call = describe_call(write.tool, write.args)
    is_explained = write.error and write.outcome != "rejected"
    why = f" ({preview(write.error.message, 300)})" if write.error and is_explained else ""
    return f"{call} in {write.step_id}, which {said}{why}"
