"""Takes what a person has changed in the graph's state into the journal."""

from planfold_graphs.admission import check_decision
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.contract import events
from planfold_graphs.contract.request import Decision
from planfold_graphs.contract.run import StepResult
from planfold_graphs.errors import Error, RequestError
from planfold_graphs.nodes.plan_changes import take_edited_plan
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState


def with_edits_taken(state: RunState, context: RunContext) -> RunState:
    """Where the state differs from the journal a person has edited it, and the journal follows."""
    journal = context.journal
    for path, result in state.results.items():
        _take_result(path, result, journal)
    known = state.model_copy(update=journal.view())
    if state.plan == known.plan:
        return known
    asked = events.InputRequest(request_id="", kind="plan", question="", decisions=["edit"])
    edit = Decision(request_id="", decision="edit", value=state.plan)
    check_decision(edit, asked, journal.run, context.request, context.config)
    take_edited_plan(known, context, state.plan)
    return known.model_copy(update={**journal.checkpoint.as_update(), **journal.view()})


def _take_result(path: str, edited: StepResult, journal: Journal) -> None:
    if (known := journal.run.steps.get(path)) is None:
        raise RequestError(f"The run has no step {path}.{suggest(path, journal.run.steps)}")
    given = known.model_copy(update={n: getattr(edited, n) for n in edited.model_fields_set})
    if (given.status, given.output) == (known.status, known.output):
        return
    mark = _marks_of_edit(path, journal).stored()
    if given.status == "failed" and known.status != "failed":
        error = given.error or Error(code="edited", message="A person marked it as failed.")
        journal.add(events.StepFailed(step_id=path, error=error), returned=False, **mark)
    elif given.status in ("completed", known.status):
        event = events.StepCompleted(step_id=path, output=given.output)
        journal.add(event, None, returned=True, **mark)
    else:
        raise RequestError(
            f"{path} can be given an `output`, or the status `completed` or `failed`. "
            "To run it again, run the executor again."
        )


def _marks_of_edit(path: str, journal: Journal) -> CallMarks:
    """With the mark of its call, an edit also stands for that call in a later plan."""
    ending = journal.find(keys.step_end(path))
    marks = CallMarks.of(ending) if ending else CallMarks()
    if marks.effect != "write":
        return CallMarks(marks.call)
    # No edit changes what a write returned when it was made.
    is_made = marks.reused or any(
        record.marks.origin == marks.origin and record.write.outcome == "made"
        for record in journal.ledger.records.values()
    )
    return CallMarks() if is_made else marks
