"""What the engine needs from a language model, free of any provider's wire format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from planfold_graphs.errors import ModelError

Role = Literal["planner", "executor", "judge", "synthesizer"]
OnText = Callable[[str], None]


class ToolCall(BaseModel):
    id: str
    name: str
    args: dict[str, Any] = {}
    # Why the arguments could not be read, when they were not a JSON object.
    malformed: str | None = None
    # Provider fields, such as signatures, that must go back unchanged on the next turn.
    opaque: dict[str, Any] = {}


class Message(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    opaque: dict[str, Any] = {}


@dataclass(frozen=True)
class ToolSpec:
    """A tool as offered to a model. The name and schema are the tool's own, not wire-safe."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ReplySchema:
    """The shape of a structured reply. `schema` obeys OpenAI's strict-mode rules."""

    name: str
    schema: dict[str, Any]
    # Whether the messages hold the schema already.
    is_in_prompt: bool = False
    # A far shorter schema that is not strict. It will do where the messages tell the rest.
    outline: dict[str, Any] | None = None

    @property
    def shortest(self) -> dict[str, Any]:
        return self.outline or self.schema


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    role: Role
    # What the call is for: plan, replan, repair, verdict, step, answer, or a strategy's own word.
    purpose: str
    messages: list[Message]
    step_id: str | None = None
    schema: ReplySchema | None = None
    tools: list[ToolSpec] = field(default_factory=list)
    max_output_tokens: int | None = None
    # Asks for varied samples. Otherwise the model's configured temperature holds.
    temperature: float | None = None


class ModelReply(BaseModel):
    """An assistant message. A structured reply is its `content`, as text that is not yet parsed."""

    message: Message
    finish: Literal["stop", "length", "refusal"] = "stop"
    # None where the server reported no usage.
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Set where the model knows more than the two counts, such as how much was cached.
    cost_usd: float | None = None


class BrokenReply(ModelError):
    """The server took the call, so it is paid for, but no reply came that can be used."""

    # As much as did come.
    reply: ModelReply | None = None

    def of(self, reply: ModelReply) -> "BrokenReply":
        self.reply = reply
        return self


class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelReply:
        """Make exactly one call, or raise `ModelError`; retrying and counting are the engine's.

        With `on_text` the reply is streamed, and each piece of its content is passed on.
        """

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """The price in US dollars, or None where it is not known."""
