"""Putting a Chat Completions reply together, from one body or from a stream of chunks."""

from dataclasses import dataclass, field
from typing import Any

from planfold.models.transport import WireReply, read_call, whole_number
from planfold_graphs.basics.values import to_json
from planfold_graphs.llm.model import Message, OnText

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
        self.fingerprint: str | None = None
        # Each has a token at least.
        self.pieces = 0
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
        self.fingerprint = chunk.get("system_fingerprint") or self.fingerprint
        for choice in (chunk.get("choices") or ())[:1]:
            self.finish = choice.get("finish_reason") or self.finish
            part = choice.get("delta") or choice.get("message") or {}
            if text := _text_of(part.get("content")):
                self._text.append(text)
                if not self._forced:
                    self._on_text(text)
            self.pieces += bool(text or part.get("tool_calls"))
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

    def reply(self) -> WireReply:
        message = Message(role="assistant", content="".join(self._text), opaque=dict(self._opaque))
        reply = WireReply(message=message, ending=self.finish and str(self.finish))
        _count(reply, self._usage)
        if self._forced and self._calls:
            message.content = self._calls[0].arguments
        else:
            for call in self._calls:
                repeated = any(call.id == earlier.id for earlier in message.tool_calls)
                call_id = None if repeated else call.id
                message.tool_calls.append(
                    read_call(call_id, call.name, call.arguments, call.opaque)
                )
        if self._refusal:
            reply.finish, message.content = "refusal", self._refusal
        if not message.tool_calls:
            # Servers want reasoning back only beside tool calls, and some refuse it elsewhere.
            thoughts = [_text_of(message.opaque.pop(name, None)) for name in _REASONING]
            reply.thoughts = next(filter(None, thoughts), "")
        return reply


def _count(reply: WireReply, usage: dict[str, Any]) -> None:
    read, written = (usage.get(f"{name}_tokens_details") or {} for name in ("prompt", "completion"))
    counts = [usage.get(f"{name}_tokens") for name in ("prompt", "completion", "total")]
    reply.count(*counts, thought=written.get("reasoning_tokens"))
    # DeepSeek and Moonshot have names of their own for it.
    cached = (
        read.get("cached_tokens"),
        *map(usage.get, ("prompt_cache_hit_tokens", "cached_tokens")),
    )
    reply.cached_tokens = max(map(whole_number, cached))
    reply.stored_tokens = whole_number(read.get("cache_write_tokens"))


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
