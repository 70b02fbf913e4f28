"""What someone who may be a customer is told of a run, and which of its requests are theirs."""

import sys
from collections.abc import Iterator

from planfold_graphs.basics.values import sentences, to_text
from planfold_graphs.contract.events import CallNotes, InputRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.plan.display import describe, describe_call
from planfold_graphs.plan.model import Step, ToolStep

WAITS_FOR_ANOTHER = "This waits for someone else to decide."


def is_theirs(request: InputRequest) -> bool:
    """What a rule, outsiders' text, an unknown outcome or a sign-in raised is the operator's."""
    is_sign_in = request.kind == "question" and request.tool is not None
    calls: list[CallNotes] = [request, *(request.writes or ())]
    is_flagged = any(call.rule is not None or call.untrusted is not None for call in calls)
    earlier = (write for call in calls for write in (call.repeats, call.stands_in_for) if write)
    is_unknown = request.kind == "unknown_outcome" or any(w.outcome == "unknown" for w in earlier)
    return not (is_sign_in or is_flagged or is_unknown)


def worded(request: InputRequest) -> str:
    """The request with all that a yes would allow, uncut."""
    if request.kind == "question":
        return request.question
    if request.plan:
        return "\n".join([*_outline(request.plan.steps), "", request.question])
    if request.writes is not None:
        lines = (f"- {_call(w.tool, w.args, w.summary, w.warning)}" for w in request.writes)
        return "\n".join([*lines, "", request.question]).strip()
    # The question shows only the start and the end of a long argument.
    whole = describe_call(request.tool or "", request.args, sys.maxsize)
    parts = (request.summary, None if whole in request.question else whole, request.question)
    return "\n".join(filter(None, parts))


def ending(run: Run) -> str:
    if run.answer is not None:
        return to_text(run.answer)
    made = sum(write.outcome in ("made", "unknown") for write in run.writes)
    cause = run.error.message if run.error else f"The run ended as {run.status}"
    return sentences(cause, f"Writes that were or may have been made: {made}" if made else "")


def _call(tool: str, args: dict[str, object], *notes: str | None) -> str:
    return " ".join(filter(None, [*notes, describe_call(tool, args, sys.maxsize)]))


def _outline(steps: list[Step], indent: str = "") -> Iterator[str]:
    for step in steps:
        what = _call(step.tool, step.args) if isinstance(step, ToolStep) else describe(step)
        yield f"{indent}- {step.id}: {what}"
        for block in step.blocks:
            if block == "else_" and getattr(step, block):
                yield f"{indent}- else"
            yield from _outline(getattr(step, block), f"{indent}  ")
