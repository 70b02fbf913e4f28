"""What stands between `AdaptiveModel` and one way of reaching a model."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol
from uuid import uuid4

from planfold_graphs.basics.values import to_json_value
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message, ModelReply, OnText, ReplySchema, ToolCall, ToolSpec

# The parts of a request that a server may lack, by their Chat Completions names.
Feature = Literal[
    "json_schema",
    "tool_choice",
    "json_object",
    "tools",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "stream",
    "stream_options",
    "system",
]


@dataclass(frozen=True, kw_only=True)
class WireRequest:
    """A request in the form that this server is believed to accept."""

    purpose: str
    messages: list[Message]
    features: frozenset[Feature]
    # Set with the feature `json_schema`.
    schema: ReplySchema | None = None
    # With the feature `tool_choice` there is one: it must be called, and its arguments stream.
    tools: list[ToolSpec] = field(default_factory=list)
    max_tokens: int | None = None
    temperature: float | None = None


class Transport(Protocol):
    async def send(self, call: WireRequest, on_text: OnText) -> ModelReply: ...


class Rejected(ModelError):
    """The server would not take the request in this form. `reason` is what it said."""

    def __init__(self, message: str, reason: str, *, code: str | None = None) -> None:
        super().__init__(message, code=code)
        self.reason = reason


def function_of(tool: ToolSpec) -> dict[str, Any]:
    parameters = {**tool.parameters, "type": "object"}
    parameters.setdefault("properties", {})
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def read_call(
    call_id: str | None, name: str, arguments: Any, opaque: dict[str, Any] | None = None
) -> ToolCall:
    """A tool call whose arguments came as JSON text or, from some servers, as an object."""
    call = ToolCall(id=call_id or f"call_{uuid4().hex[:12]}", name=name, opaque=opaque or {})
    try:
        if isinstance(arguments, str):
            arguments = json.loads(arguments.strip() or "{}", strict=False)
        arguments = to_json_value(arguments)
    except (ValueError, RecursionError) as error:
        call.malformed = f"The arguments are not valid JSON: {error}"
        return call
    if isinstance(arguments, dict):
        call.args = arguments
    elif arguments is not None:
        call.malformed = "The arguments must be a JSON object."
    return call
