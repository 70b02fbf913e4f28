"""Putting a Chat Completions reply together, from one body or from a stream of chunks."""

from dataclasses import dataclass, field
from typing import Any

from planfold.models.transport import read_call
from planfold_graphs.basics.values import to_json
from planfold_graphs.llm.model import Message, ModelReply, OnText

_REASONING = ("reasoning_content", "reasoning")
_MESSAGE_FIELDS = {
    *("role", "content", "refusal", "tool_calls", "function_call"),
    *("annotations", "audio", "name", "index"),
}
_CALL_FIELDS = {"index", "id", "type", "function"}


@dataclass
class _PartialCall:
    id: str | None = None
    name: str = ""
    arguments: str = ""
    opaque: dict[str, Any] = field(default_factory=dict)


class Completion:
    """With `forced`, the reply's text is the arguments of its first tool call."""

    def __init__(self, on_text: OnText, *, forced: bool) -> None:
        self.finish: str | None = None
        self._on_text = on_text
        self._forced = forced
        self._text: list[str] = []
        self._refusal = ""
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._opaque: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}

    def add(self, chunk: dict[str, Any]) -> None:
        self._usage = chunk.get("usage") or self._usage
        for choice in (chunk.get("choices") or ())[:1]:
            self.finish = choice.get("finish_reason") or self.finish
            part = choice.get("delta") or choice.get("message") or {}
            if text := _text_of(part.get("content")):
                self._text.append(text)
                if not self._forced:
                    self._on_text(text)
            self._refusal += part.get("refusal") or ""
            for call in part.get("tool_calls") or ():
                self._add_call(call, whole="delta" not in choice)
            _merge(self._opaque, part, _MESSAGE_FIELDS)

    def _add_call(self, part: dict[str, Any], *, whole: bool) -> None:
        function = part.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments") or ""
        index, call_id = part.get("index"), part.get("id")
        call = self._call_at.get(index)
        # Some servers give every call the same index, or none; some repeat the name in each piece.
        is_another = call and (call_id != call.id if call_id else index is None)
        if whole or not call or (name and call.name and is_another):
            call = self._call_at[index] = _PartialCall()
            self._calls.append(call)
        text = arguments if isinstance(arguments, str) else to_json(arguments)
        call.id = call.id or call_id
        call.name = call.name or name or ""
        call.arguments += text
        _merge(call.opaque, part, _CALL_FIELDS)
        if self._forced and call is self._calls[0]:
            self._on_text(text)

    def reply(self) -> ModelReply:
        message = Message(role="assistant", content="".join(self._text), opaque=dict(self._opaque))
        reply = ModelReply(
            message=message,
            # A zero is a server that does not count.
            input_tokens=self._usage.get("prompt_tokens") or None,
            output_tokens=self._usage.get("completion_tokens") or None,
        )
        if self._forced and self._calls:
            message.content = self._calls[0].arguments
        else:
            for call in self._calls:
                repeated = any(call.id == earlier.id for earlier in message.tool_calls)
                call_id = None if repeated else call.id
                message.tool_calls.append(
                    read_call(call_id, call.name, call.arguments, call.opaque)
                )
        if self._refusal or self.finish == "content_filter":
            reply.finish = "refusal"
            message.content = self._refusal or "The server's content filter stopped the reply."
        elif self.finish in ("length", "max_tokens", "model_length"):
            reply.finish = "length"
        if not message.tool_calls:
            # Servers want reasoning back only beside tool calls, and some refuse it elsewhere.
            thoughts = [_text_of(message.opaque.pop(name, None)) for name in _REASONING]
            if reply.finish == "stop" and not message.content.strip():
                message.content = next(filter(None, thoughts), "")
        return reply


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _merge(opaque: dict[str, Any], part: dict[str, Any], known: set[str]) -> None:
    for name, value in part.items():
        if name in known or value is None:
            continue
        in_pieces = isinstance(value, list) or (name in _REASONING and isinstance(value, str))
        opaque[name] = opaque[name] + value if in_pieces and name in opaque else value
