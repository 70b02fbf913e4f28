"""What stands between `AdaptiveModel` and one way of reaching a model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol
from uuid import uuid4

from pydantic import Field

from planfold_graphs.basics.values import to_json_value
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message, ModelReply, OnText, ReplySchema, ToolCall, ToolSpec
from planfold_graphs.llm.replies import json_value
from planfold_graphs.llm.tokens import Size, size_of_prompt

# The parts of a request that a server may lack, by their Chat Completions names.
Feature = Literal[
    "outline",  # a `json_schema` that is not strict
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

    @cached_property
    def size(self) -> Size:
        """Of the prompt. A schema is left out, since many servers make only a grammar of it."""
        return size_of_prompt(self.messages, self.tools)


class WireReply(ModelReply):
    """A reply, with what the engine need not know."""

    # Why it ended, in the server's word. None from a server that marks the end in another way.
    ending: str | None = Field(None, exclude=True)
    thoughts: str = Field("", exclude=True)
    # Input tokens that came from the provider's cache, and that went into it.
    cached_tokens: int = Field(0, exclude=True)
    stored_tokens: int = Field(0, exclude=True)
    # The context window, from a server that cuts prompts to it and can be asked for it.
    window: int | None = Field(None, exclude=True)

    def count(self, *counts: Any, thought: Any) -> None:
        """Take the input, output and total tokens. Some leave reasoning out of the output."""
        read, written, total, thought = map(whole_number, (*counts, thought))
        written += thought if thought > written else 0
        # A zero is a server that does not count.
        self.input_tokens = read or None
        self.output_tokens = max(written, total - read if read else 0) or None


class Transport(Protocol):
    async def send(self, call: WireRequest, on_text: OnText) -> WireReply: ...


def whole_number(count: Any) -> int:
    return max(int(count), 0) if isinstance(count, int | float) else 0


class Rejected(ModelError):
    """The server would not take the request in this form. `reason` is what it said."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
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
            arguments = json_value(arguments.strip() or "{}")
        arguments = to_json_value(arguments)
    except (ValueError, RecursionError) as error:
        call.malformed = f"The arguments are not valid JSON: {error}"
        return call
    if isinstance(arguments, dict):
        call.args = arguments
    elif arguments is not None:
        call.malformed = "The arguments must be a JSON object."
    return call
