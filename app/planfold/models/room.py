"""How long a reply may be: a default, and what the server's refusals have shown to fit."""

import re
from collections import deque
from dataclasses import replace

from planfold.models.transport import WireReply, WireRequest
from planfold_graphs.basics.values import digest
from planfold_graphs.llm.replies import without_thoughts
from planfold_graphs.llm.tokens import size_of, text_of

_DEFAULT_CAP = 8192
_WIDE_CAP = 32_768
_SHORTEST_CAP = 256
_FAIR_CAP = 1024
_REMEMBERED_PROMPTS = 256
_CIRCLE_CHARS = 1000
_CAP_TOO_LARGE = re.compile(
    r"(?=.*(max.?(new|output|completion)?.?tokens|output tokens))"
    r"(?=.*(too (large|high)|at most|less than|greater than|[<>]|range|exceed|maximum))"
)


class ReplyRoom:
    def __init__(self, configured: int | None) -> None:
        # The tokens that a prompt and its reply may have together.
        self.window: int | None = None
        self._configured = configured
        self._default = _DEFAULT_CAP
        self._longest: int | None = None
        self._for_prompt: dict[str, int] = {}
        self._long_for: deque[str] = deque(maxlen=_REMEMBERED_PROMPTS)

    def capped(self, call: WireRequest) -> WireRequest:
        is_long = self._long_for and _prompt_of(call) in self._long_for
        default = _WIDE_CAP if is_long else self._default
        caps = [call.max_tokens, self._configured or default, self._longest]
        if self.window:
            plain, wide = call.size
            # An estimate must not leave a reply no room. Should it not fit, the server says so.
            caps.append(max(self.window - plain - wide // 3, min(_FAIR_CAP, self.window // 4)))
            caps.append(self._for_prompt.get(_prompt_of(call)))
        return replace(call, max_tokens=min(filter(None, caps)))

    def widened(self, call: WireRequest, reply: WireReply) -> bool:
        """Make room for a reply that the default cut, unless it only went round in circles."""
        said = without_thoughts(reply.message.content)
        if self._configured or call.max_tokens != _DEFAULT_CAP or _repeats_itself(said):
            return False
        if reply.thoughts or not (said or reply.message.tool_calls):
            self._default = _WIDE_CAP  # a model that thinks will do so again
        elif (reply.output_tokens or size_of(text_of(reply.message)).tokens) > _DEFAULT_CAP // 2:
            self._long_for.append(_prompt_of(call))
        return (self.capped(replace(call, max_tokens=None)).max_tokens or 0) > _DEFAULT_CAP

    def fitted_to_window(self, call: WireRequest, window: int) -> bool:
        """Lower the cap of a call that overflowed. False if it is the prompt that must give."""
        self.window, sent = window, call.max_tokens or 0
        if call.size.likely >= window:
            return False
        if (self.capped(call).max_tokens or 0) < sent:
            return True
        if sent <= _SHORTEST_CAP:
            return False
        self._for_prompt[_prompt_of(call)] = max(sent // 3, _SHORTEST_CAP)
        if len(self._for_prompt) > _REMEMBERED_PROMPTS:
            del self._for_prompt[next(iter(self._for_prompt))]
        return True

    def fitted_to_model(self, call: WireRequest, reason: str) -> bool:
        """Lower a cap that `reason` calls too large: to the one that it names, or by half."""
        if (sent := call.max_tokens or 0) <= _SHORTEST_CAP or not _CAP_TOO_LARGE.match(reason):
            return False
        named = [int(n.replace(",", "")) for n in re.findall(r"\b\d{1,3},?\d{3}\b", reason)]
        longest = max((n for n in named if _SHORTEST_CAP <= n < sent), default=sent // 2)
        self._longest = min(longest, self._longest or longest)
        return True


def _repeats_itself(text: str) -> bool:
    end = text[-min(len(text) // 4, _CIRCLE_CHARS) :]
    return bool(end) and text.find(end) < len(text) - len(end)


def _prompt_of(call: WireRequest) -> str:
    return digest([message.content for message in call.messages])
