"""Putting a file that a tool has made on the run's record."""

from collections.abc import Iterator

from planfold_graphs.contract.events import ArtifactMade, StepCompleted, ToolReturned
from planfold_graphs.errors import ToolError
from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.model import Step
from planfold_graphs.runtime import keys
from planfold_graphs.tools.file_store import Artifact
from planfold_graphs.tools.tool import Args


def record_artifact(work: StepWork[Step], made: Artifact) -> None:
    """A repair or a later plan may replace a file. Two steps of one plan would lose one."""
    journal, name = work.context.journal, made["name"]
    revision, count = journal.ledger.revision, 0
    while journal.find(keys.artifact(name, count + 1)):
        count += 1
    if last := journal.find(keys.artifact(name, count)):
        holder = getattr(last.event, "step_id", "")
        if last.data["id"] == made["id"]:
            return
        if holder != work.path and last.data["revision"] == revision and not work.scope.repair:
            raise ToolError(f"{holder} has made another {name}. Give this one a name of its own.")
    event = ArtifactMade(
        step_id=work.path, name=name, media_type=made["media_type"], bytes=made["bytes"]
    )
    journal.add(event, keys.artifact(name, count + 1), id=made["id"], revision=revision)


def rows_left_out(work: StepWork[Step], args: Args) -> Iterator[str]:
    """A model that copies rows by hand has only those that it was shown."""
    rows = args.get("rows")
    if not rows or isinstance(getattr(work.step, "args", {}).get("rows"), str):
        return
    for entry in reversed(work.context.journal.entries):
        if isinstance(event := entry.event, StepCompleted | ToolReturned):
            found = entry.whole
            if isinstance(found, list) and found[:1] == rows[:1]:
                if len(found) > len(rows):
                    yield f"It holds only {len(rows)} of the {len(found)} rows of {event.step_id}."
                return
