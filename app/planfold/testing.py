"""A model that follows a script, for testing tools and plans with no key and no network."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message, ModelReply, ModelRequest, OnText, ToolCall

__all__ = ["Call", "ScriptedModel"]


@dataclass(frozen=True)
class Call:
    """A tool call, as a reply in an agent step. A tuple of them is one turn."""

    tool: str
    args: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Asked:
    """One call that the model received."""

    purpose: str
    step_id: str | None
    # The text of all its messages.
    prompt: str
    # The names of the tools that it was offered.
    tools: list[str]


class ScriptedModel:
    """Replies by the purpose of a call, so that the order of parallel steps does not matter.

        ScriptedModel(plan={"steps": [...]}, steps={"s2": "Kestrel"}, answer="It is in Lyon.")

    The purposes are `plan`, `replan`, `repair`, `verdict` and `answer`, and those that strategies
    add. `steps` holds the replies for `llm`, `agent` and `subtask` steps, by id or by path.

    A reply is text, a dict or `Plan` (sent as JSON), a `Call`, an exception to raise, or a
    function that is given the call and returns one of these. A list holds replies to use in turn,
    and its last repeats. A call that has no reply fails, and says so. `calls` records them all.
    """

    name = "scripted"

    def __init__(self, *, steps: Mapping[str, Any] | None = None, **replies: Any) -> None:
        self._replies = replies
        self._steps = dict(steps or {})
        self._turns: Counter[tuple[str, str | None]] = Counter()
        self.calls: list[Asked] = []

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelReply:
        prompt = "\n".join(message.content for message in request.messages)
        asked = Asked(request.purpose, request.step_id, prompt, [t.name for t in request.tools])
        self.calls.append(asked)
        reply = self._next(asked)
        if callable(reply):
            reply = reply(asked)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, Exception):
            raise reply if isinstance(reply, ModelError) else ModelError(str(reply))
        message = self._message(reply)
        for piece in re.findall(r"\s*\S+\s*|\s+", message.content) if on_text else ():
            on_text(piece)  # type: ignore[misc]
        return ModelReply(message=message)

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return None

    def _next(self, asked: Asked) -> Any:
        script, name = self._replies, asked.purpose
        if asked.purpose == "step" and (path := asked.step_id):
            names = (path, path.rpartition(".")[2])
            script, name = self._steps, next((n for n in names if n in self._steps), path)
        if name not in script:
            what = f"the step {name}" if script is self._steps else f"`{name}`"
            raise ModelError(f"The script has no reply for {what}.", code="unscripted")
        if not isinstance(replies := script[name], list):
            return replies
        # Each iteration of a loop goes through its step's replies from the start.
        turn = (name, asked.step_id if script is self._steps else None)
        self._turns[turn] += 1
        return replies[min(self._turns[turn], len(replies)) - 1]

    def _message(self, reply: Any) -> Message:
        if isinstance(reply, Call | tuple):
            calls = [
                ToolCall(id=f"call_{len(self.calls)}_{number}", name=call.tool, args=call.args)
                for number, call in enumerate(reply if isinstance(reply, tuple) else [reply])
            ]
            return Message(role="assistant", tool_calls=calls)
        text = reply if isinstance(reply, str) else json.dumps(to_jsonable_python(reply))
        return Message(role="assistant", content=text)
