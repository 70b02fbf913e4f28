"""Steps in which a model acts by itself, and what it did in them."""

from collections.abc import Collection, Iterable, Iterator

from planfold_graphs.basics.values import preview, shrink
from planfold_graphs.contract.events import ToolReturned
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.model import AgentStep, LlmStep, Step
from planfold_graphs.plan.references import escape
from planfold_graphs.prompts.evidence import BRIEF
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.strategy import PolicyContext

_LEAST_SHOWN = 300


def acting_step(
    context: PolicyContext,
    step_id: str,
    task: str,
    *,
    title: str,
    tools: Collection[str],
    max_turns: int,
    after: Iterable[str] = (),
) -> Step:
    """A tool loop on `task`, or one model call where there is no tool to loop over."""
    about = shrink(title, 200)
    if not tools:
        return LlmStep(id=step_id, description=about, depends_on=[*after], prompt=escape(task))
    return AgentStep(
        id=step_id,
        description=about,
        depends_on=[*after],
        goal=escape(task),
        tools=None if set(tools) == set(context.tools) else [*tools],
        max_turns=max_turns,
    )


def _calls_in(journal: Journal, paths: Collection[str]) -> Iterator[tuple[str, Entry]]:
    """The tool calls that agent steps made, each with the entry of its return."""
    for entry in journal.entries:
        if isinstance(event := entry.event, ToolReturned) and event.step_id in paths:
            called = journal.find(keys.first_attempt_of(str(entry.key)))
            # The first release did not announce a call that it refused.
            call = describe_call(event.tool, called.whole if called else {})
            yield f"[{event.step_id}] {call}", entry


def trajectory(journal: Journal, paths: Collection[str]) -> str:
    """One line for each tool call that these agent steps made."""
    calls = list(_calls_in(journal, paths))[-(BRIEF // _LEAST_SHOWN) :]
    lines = []
    for call, entry in calls:
        error = getattr(entry.event, "error", None)
        shown = preview(error.message if error else entry.whole, BRIEF // len(calls))
        outcome = f"FAILED: {shown}" if error else f"= {shown}"
        lines.append(f"{call} {outcome}")
    return "\n".join(lines)
