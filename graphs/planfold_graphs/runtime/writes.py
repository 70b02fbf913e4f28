"""One write as the ledger holds it."""

from dataclasses import dataclass, field

from planfold_graphs.basics.values import preview
from planfold_graphs.contract.fields import Write
from planfold_graphs.plan.display import describe_call
from planfold_graphs.runtime.entries import CallMarks, Entry
from planfold_graphs.tools.tool import Args

MAY_HAVE_ACTED = ("made", "unknown", "pending")


@dataclass(eq=False)
class WriteRecord:
    write: Write
    # The `seq` of the entry that first shows it.
    number: int
    revision: int
    marks: CallMarks
    # The request in which a person was asked to approve it.
    request_id: str | None = None
    # The entry in which it was held for a preview, and whether that has let it through.
    held: Entry | None = None
    is_confirmed: bool = False
    attempts: int = 0
    # What the arguments that it leaves out came to when a person was asked.
    defaults: Args = field(default_factory=dict)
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


def told(write: Write) -> str:
    """A write and what came of it, in one line."""
    said = {
        "made": "was made",
        "rejected": "was rejected",
        "denied": "was denied",
        "withdrawn": "was withdrawn before it was made",
        "unknown": "may or may not have taken effect",
        "pending": "is under way or waits for a decision",
    }.get(write.outcome, "was not made")
    call = describe_call(write.tool, write.args)
    is_explained = write.error and write.outcome != "rejected"
    why = f" ({preview(write.error.message, 300)})" if write.error and is_explained else ""
    return f"{call} in {write.step_id}, which {said}{why}"
