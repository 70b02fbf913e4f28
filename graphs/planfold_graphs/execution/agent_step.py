"""The one model-and-tool loop."""

import asyncio
import re
from typing import Any

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import preview, shrink, to_text
from planfold_graphs.contract.events import Event, ToolCalled, ToolReturned
from planfold_graphs.errors import Error, StepError
from planfold_graphs.execution.calls import Invocation
from planfold_graphs.execution.simple_steps import unquoted_inputs
from planfold_graphs.execution.work import StepWork
from planfold_graphs.llm.model import Message, ModelRequest, ToolCall, ToolSpec
from planfold_graphs.llm.replies import without_thoughts
from planfold_graphs.plan.model import AgentStep
from planfold_graphs.prompts import conversation
from planfold_graphs.prompts.toolbox import briefings, relevant
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.tools.tool import Args, Tool

_RESULT_BYTES = 16_000
_CALLS_A_TURN = 32
_GAVE_UP = re.compile(r"\W*FAILED\W*:\s*(.*)", re.DOTALL)


async def run_agent(work: StepWork[AgentStep]) -> Any:
    step, context = work.step, work.context
    work.start()
    goal = work.text(step.goal)
    tools = {n: t for n, t in work.scope.tools.items() if step.tools is None or n in step.tools}
    offered = relevant(tools, goal)
    specs = [ToolSpec(tool.name, tool.description, tool.parameters) for tool in offered.values()]
    messages = conversation(
        "agent_step",
        goal=goal,
        inputs=unquoted_inputs(work),
        background=work.policy_context.background,
        briefings=await briefings(offered.values()),
    )
    has_evidence = work.strategy.judges_agent_replies
    for turn in range(1, step.max_turns + 1):
        if context.is_draining:
            work.slot.give_back()
            await work.slot.take()
        request = ModelRequest(
            role="executor", purpose="step", step_id=work.path, messages=[*messages], tools=specs
        )
        key = keys.agent_turn(work.key, turn)
        reply = await context.gateway.call(request, CallOptions(key=key, retries=step.max_retries))
        if reply.finish != "stop":
            cause = "refused" if reply.finish == "refusal" else "was cut at its length limit"
            raise StepError(f"The model's reply {cause}.", code="unusable_reply")
        if not (calls := reply.message.tool_calls[:_CALLS_A_TURN]):
            return _result(reply.message.content, has_evidence)
        returned = await _run_calls(work, tools, calls, key)
        has_evidence |= any(entry.data.get("returned") for entry in returned)
        messages.append(reply.message.model_copy(update={"tool_calls": calls}))
        messages += map(_as_message, calls, returned)
    raise StepError(f"The agent did not finish in {step.max_turns} turns.", code="max_turns")


def _result(content: str, has_evidence: bool) -> str:
    text = without_thoughts(content).strip()
    if gave_up := _GAVE_UP.match(text):
        raise StepError(f"The agent gave up: {shrink(gave_up[1], 600)}", code="gave_up")
    if not has_evidence:
        message = "The agent executed no tool with success, so nothing bears out its reply."
        raise StepError(message, code="no_tool_executed")
    if not text:
        raise StepError("The agent's last reply was empty.", code="unusable_reply")
    return text


async def _run_calls(
    work: StepWork[AgentStep], tools: dict[str, Tool], calls: list[ToolCall], key: str
) -> list[Entry]:
    """Reads run side by side in slots that are spare; anything else runs in the order given."""
    only_reads = all(c.name not in tools or tools[c.name].effect == "read" for c in calls)
    spare = max(0, min(len(calls) - 1, work.scheduler.free_slots)) if only_reads else 0
    waiting = iter(enumerate(calls))
    returned: dict[int, Entry] = {}

    async def take_calls() -> None:
        for number, call in waiting:
            returned[number] = await _run_call(work, tools, call, keys.agent_call(key, number))

    helpers = [asyncio.create_task(take_calls()) for _ in range(spare)]
    for helper in helpers:
        work.scheduler.occupy(helper)
    try:
        await take_calls()
        await asyncio.gather(*helpers)
    finally:
        for helper in helpers:
            helper.cancel()
    return [returned[number] for number in range(len(calls))]


async def _run_call(
    work: StepWork[AgentStep], tools: dict[str, Tool], wanted: ToolCall, key: str
) -> Entry:
    journal = work.context.journal
    if recorded := journal.find(keys.call_return(key)):
        return recorded

    def announce(attempt: int, args: Args, _: Error | None) -> Event:
        return ToolCalled(step_id=work.path, tool=wanted.name, args=args, attempt=attempt)

    event, call = ToolReturned(step_id=work.path, tool=wanted.name), None
    try:
        if wanted.name not in tools:
            hint = suggest(wanted.name, tools)
            raise StepError(f"{wanted.name} is not one of your tools.{hint}", code="unknown_tool")
        if wanted.malformed:
            raise StepError(f"Bad arguments: {wanted.malformed}", code="bad_arguments")
        call = Invocation(work, tools[wanted.name], wanted.args, key, announce)
        event.output = await call.result()
    except StepError as error:
        if error.code == "rejected":  # the model gets no chance to find another way
            raise
        event.error = error.error
    marks = call.marks.stored() if call else {}
    if call and call.is_edited:
        marks["edited"] = preview(call.args, _RESULT_BYTES)
    journal.add(event, keys.call_return(key), returned=not event.error, **marks)
    return journal.entries[-1]


def _as_message(call: ToolCall, entry: Entry) -> Message:
    error = getattr(entry.event, "error", None)
    content = f"Error: {error.message}" if error else to_text(shrink(entry.whole, _RESULT_BYTES))
    if edited := entry.data.get("edited"):
        content = f"The user changed the arguments to {edited}. Keep to that.\n{content}"
    return Message(role="tool", tool_call_id=call.id, content=content)
