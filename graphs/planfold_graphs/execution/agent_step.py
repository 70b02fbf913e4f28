"""The one model-and-tool loop."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from planfold_graphs.basics.fences import unfenced
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import digest, preview, shrink, to_text
from planfold_graphs.contract.events import ToolCalled, ToolReturned
from planfold_graphs.errors import Error, StepError
from planfold_graphs.execution.calls import Invocation, MustWait
from planfold_graphs.execution.owed import uphold_rejection
from planfold_graphs.execution.simple_steps import unquoted_inputs
from planfold_graphs.execution.work import AgentTurn, StepWork
from planfold_graphs.llm.model import Message, ModelRequest, ToolCall, ToolSpec
from planfold_graphs.llm.replies import without_thoughts
from planfold_graphs.llm.written_calls import holds_a_call, written_calls
from planfold_graphs.plan.model import AgentStep
from planfold_graphs.prompts.prompter import raise_if_handed_back
from planfold_graphs.prompts.toolbox import briefings, relevant
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import CallMarks, Entry
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.tools.invocation import fingerprint
from planfold_graphs.tools.tool import Tool, bad_arguments
from planfold_graphs.tools.variants import flat

_RESULT_BYTES = 16_000
_CALLS_A_TURN = 32
_GAVE_UP = re.compile(r"\W*FAILED\W*[:：]\s*(.*)", re.DOTALL)
_NOT_CALLED = (
    "Your reply holds a tool call as text, so nothing was run. To call the tool, make the call "
    "and write nothing else. If you are done, give the result, with no call in it."
)


async def run_agent(work: StepWork[AgentStep]) -> Any:
    step, context = work.step, work.context
    work.start()
    goal = work.text(step.goal)
    tools = {n: t for n, t in work.scope.tools.items() if step.tools is None or n in step.tools}
    offered = relevant(tools, goal)
    specs = [ToolSpec(t.name, t.description, flat(t.parameters)) for t in offered.values()]
    messages = work.policy_context.prompt(
        "executor",
        "agent_step",
        goal=goal,
        inputs=unquoted_inputs(work),
        may_hand_back=context.config.answer_may_object,
        briefings=await briefings(offered.values()),
    ).messages
    has_evidence, given = work.strategy.judges_agent_replies, messages[-1].content
    for turn in range(1, step.max_turns + 1):
        if context.is_draining:
            await work.pause()
        request = ModelRequest(
            role="executor", purpose="step", step_id=work.path, messages=[*messages], tools=specs
        )
        key = keys.agent_turn(work.key, turn)
        reply = await context.gateway.call(request, CallOptions(key=key, retries=step.max_retries))
        if reply.finish != "stop":
            cause = "refused" if reply.finish == "refusal" else "was cut at its length limit"
            raise StepError(f"The model's reply {cause}.", code="unusable_reply")
        message = _with_written_calls(reply.message, tools, turn)
        if not (calls := message.tool_calls[:_CALLS_A_TURN]):
            if not holds_a_call(without_thoughts(message.content), tools):
                return _result(message.content, has_evidence)
            messages += [message, Message(role="user", content=_NOT_CALLED)]
            continue
        returned = await _run_calls(work, tools, calls, AgentTurn(key, given))
        if any(context.is_untrusted(call.name) for call in calls):
            work.inner_sources.add("untrusted")
        has_evidence |= any(entry.data.get("returned") for entry in returned)
        work.notes += [note for entry in returned for note in entry.notes]
        messages.append(message.model_copy(update={"tool_calls": calls}))
        messages += map(_as_message, calls, returned)
        said = zip(messages[-len(calls) :], returned, strict=True)
        given += "".join(f"\n{m.content}" for m, entry in said if entry.data.get("returned"))
    raise StepError(f"The agent did not finish in {step.max_turns} turns.", code="max_turns")


def _with_written_calls(message: Message, tools: Mapping[str, Tool], turn: int) -> Message:
    calls = [] if message.tool_calls else written_calls(without_thoughts(message.content), tools)
    for number, call in enumerate(calls):
        call.id = digest(turn, number)[:9]  # Mistral takes no other length
    return Message(role="assistant", tool_calls=calls) if calls else message


def _result(content: str, has_evidence: bool) -> str:
    text = without_thoughts(content).strip()
    raise_if_handed_back(text)
    if gave_up := _GAVE_UP.match(text):
        raise StepError(f"The agent gave up: {shrink(gave_up[1], 600)}", code="gave_up")
    if not has_evidence:
        message = "The agent executed no tool with success, so nothing bears out its reply."
        raise StepError(message, code="no_tool_executed")
    if not text:
        raise StepError("The agent's last reply was empty.", code="unusable_reply")
    return unfenced(text)


async def _run_calls(
    work: StepWork[AgentStep], tools: dict[str, Tool], calls: list[ToolCall], turn: AgentTurn
) -> list[Entry]:
    """Reads run side by side in slots that are spare; anything else runs in the order given."""
    only_reads = all(c.name not in tools or tools[c.name].effect == "read" for c in calls)
    spare = max(0, min(len(calls) - 1, work.scheduler.free_slots)) if only_reads else 0
    waiting = iter(range(len(calls)))
    returned: dict[int, Entry] = {}
    writes: dict[str | None, Entry] = {}

    async def make(number: int, turn: AgentTurn) -> None:
        call = calls[number]
        key, same = keys.agent_call(turn.key, number), _write_fingerprint(call, tools)
        returned[number] = await _run_call(work, tools, call, key, turn, writes.get(same))
        if same:
            writes.setdefault(same, returned[number])
        if not spare:
            _uphold_denial(returned[number])

    async def take_calls() -> None:
        for number in waiting:
            with suppress(MustWait):
                await make(number, replace(turn, may_wait=not spare))

    helpers = [asyncio.create_task(take_calls()) for _ in range(spare)]
    for helper in helpers:
        work.scheduler.occupy(helper)
    try:
        await take_calls()
        await asyncio.gather(*helpers)
    finally:
        for helper in helpers:
            helper.cancel()
    for number in sorted(set(range(len(calls))) - returned.keys()):
        await make(number, turn)
    for entry in returned.values():
        _uphold_denial(entry)
    return [returned[number] for number in range(len(calls))]


def _uphold_denial(returned: Entry) -> None:
    """The model gets no further turn, in which it could take another way."""
    if (error := getattr(returned.event, "error", None)) and error.code == "denied":
        raise StepError(error.message, code=error.code)


def _write_fingerprint(call: ToolCall, tools: Mapping[str, Tool]) -> str | None:
    tool = tools.get(call.name)
    with suppress(StepError):
        if tool and tool.effect == "write" and not call.malformed:
            return fingerprint(tool, tool.checked(call.args))
    return None


async def _run_call(
    work: StepWork[AgentStep],
    tools: dict[str, Tool],
    wanted: ToolCall,
    key: str,
    turn: AgentTurn,
    twin: Entry | None,
) -> Entry:
    """`twin` is the return of the same write in the same reply, which stands for this one too."""
    journal, name = work.context.journal, wanted.name
    if recorded := journal.find(keys.call_return(key)):
        return recorded
    uphold_rejection(work)
    event, data = ToolReturned(step_id=work.path, call_id=key, tool=name), {}
    if twin or name not in tools:
        called = ToolCalled(step_id=work.path, call_id=key, tool=name, args=wanted.args)
        journal.add(called, keys.call_attempt(key, 1))
    if twin:
        event.output, event.error = twin.whole, getattr(twin.event, "error", None)
        data = CallMarks(twin.data.get("call"), "write", reused="twin").stored()
    elif name not in tools:
        message = f"{name} is not one of your tools.{suggest(name, tools)}"
        event.error = Error(code="unknown_tool", message=message)
    else:
        call = Invocation(work, tools[name], wanted.args, key, turn)
        fault = bad_arguments(name, [wanted.malformed]) if wanted.malformed else None
        try:
            event.output = await call.result(fault)
            event.notes = call.notes or None
        except StepError as error:
            if error.code == "rejected":  # the model gets no chance to find another way
                raise
            event.error = error.error
        data = call.marks.stored()
        if (own := journal.ledger.open.get(work.path)) and own.write.proposed_args is not None:
            data["edited"] = preview(call.args, _RESULT_BYTES)
    journal.add(event, keys.call_return(key), returned=not event.error, **data)
    return journal.entries[-1]


def _as_message(call: ToolCall, entry: Entry) -> Message:
    error = getattr(entry.event, "error", None)
    content = f"Error: {error.message}" if error else to_text(shrink(entry.whole, _RESULT_BYTES))
    content += "".join(f"\nNOTE: {note}" for note in entry.notes)
    if edited := entry.data.get("edited"):
        content = f"The user changed the arguments to {edited}. Keep to that.\n{content}"
    return Message(role="tool", tool_call_id=call.id, content=content)
