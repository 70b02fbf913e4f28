"""Noticing that a server cut a prompt and said nothing.

Ollama keeps the system messages and as many of the latest others as fit. If that is still too
much it keeps the last tokens: a window of them, or half. Only its count of tokens gives it away.
"""

import re
from collections.abc import Sequence

from planfold.models.transport import WireReply, WireRequest
from planfold_graphs.basics.values import digest
from planfold_graphs.llm.model import BrokenReply, Message
from planfold_graphs.llm.tokens import size_of, text_of

_SMALLEST_WINDOW = 1024
_KEPT_HEAD_TOKENS = 8
_FRAME_TOKENS = 16
_REMEMBERED_PROMPTS = 1024
_REPEATS = re.compile(r"(.)\1{3,}", re.DOTALL)


class CutWatch:
    def __init__(self, model: str) -> None:
        self._model = model
        # By prompt, the count of those that were read whole.
        self._counts: dict[str, int] = {}
        # The counts at which prompts were found to stop.
        self._limits: set[int] = set()

    def check(self, call: WireRequest, reply: WireReply) -> None:
        """Raises an overflow if the server read only a part of the prompt."""
        if not (counted := reply.input_tokens):
            return
        if self._was_cut(call, counted, reply.window):
            window = f" of {reply.window} tokens" if reply.window else ""
            raise BrokenReply(
                f"The request does not fit the context window{window} of the model {self._model}: "
                f"the server read only {counted} tokens of it. Enlarge the window (on Ollama, with "
                "OLLAMA_CONTEXT_LENGTH), offer fewer tools, or shorten the input.",
                code="context_window",
            ).of(reply)
        self._counts[_key(call, call.messages)] = counted
        if len(self._counts) > _REMEMBERED_PROMPTS:
            del self._counts[next(iter(self._counts))]

    def _was_cut(self, call: WireRequest, counted: int, window: int | None) -> bool:
        messages = call.messages
        droppable = [message for message in messages[:-1] if message.role != "system"]
        # A conversation is its last prompt, whose count is known, and the turn since.
        turn = max((n for n, m in enumerate(messages) if m.role == "assistant"), default=0)
        before = self._counts.get(_key(call, messages[:turn]))
        most = before + _most(messages[turn:]) if before else call.size.tokens + _thought(messages)
        if window:
            if counted >= window - 1:
                return True
            # A message was dropped only if it did not fit beside those that were kept.
            largest = max((_most([message]) for message in droppable), default=0)
            return most > window and (counted + largest > window or _is_at(counted, window // 2))
        if most < _SMALLEST_WINDOW:
            return False
        # One count in a hundred is that round by chance. A longer prompt shows that it is.
        was_passed = max(self._counts.values(), default=0) > counted + _KEPT_HEAD_TOKENS
        is_round = counted >= _SMALLEST_WINDOW and _is_at(counted, round(counted / 1024) * 1024)
        if is_round and not was_passed:
            grown = before + _least(messages[turn:]) if before else 0
            if counted in self._limits or counted < max(_likely(messages), grown):
                self._limits.add(counted)
                return True
        kept = [m for m in messages[:-1] if m.role == "system"] + messages[-1:]
        # A count that is constant, or too low for what is always kept, is no count of the prompt.
        if not droppable or counted == before or counted < _least(kept):
            return False
        if before:
            # Templates leave out the thinking of earlier turns.
            return counted < before - _thought(messages[:turn]) + _least(messages[turn:])
        return counted < _least(messages)


def _is_at(counted: int, limit: int) -> bool:
    return -1 <= counted - limit <= _KEPT_HEAD_TOKENS


def _most(messages: Sequence[Message]) -> int:
    sizes = (size_of(text_of(message)).tokens + _FRAME_TOKENS for message in messages)
    return sum(sizes) + _thought(messages)


def _likely(messages: Sequence[Message]) -> int:
    return size_of(_unpadded(messages)).likely


def _least(messages: Sequence[Message]) -> int:
    """Fewer tokens than any tokenizer makes of them."""
    plain, wide = size_of(text := _unpadded(messages))
    return min(plain // 2, len(text) // 7) + wide // 12


def _unpadded(messages: Sequence[Message]) -> str:
    """Vocabularies have long tokens for runs of blanks and of one character."""
    return _REPEATS.sub(r"\1", " ".join(" ".join(map(text_of, messages)).split()))


def _thought(messages: Sequence[Message]) -> int:
    said = (value for m in messages for value in m.opaque.values() if isinstance(value, str))
    return size_of("".join(said)).tokens


def _key(call: WireRequest, messages: Sequence[Message]) -> str:
    form = [tool.name for tool in call.tools], call.schema and call.schema.schema
    return digest(form, list(map(text_of, messages)))
