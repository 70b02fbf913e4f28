"""How long a reply may be: a default, and what the server's refusals have shown to fit."""

import re
from dataclasses import replace

from planfold.models.transport import WireRequest
from planfold_graphs.basics.values import digest

_DEFAULT_CAP = 8192
_THINKERS_CAP = 32_768
_SHORTEST_CAP = 256
_FAIR_CAP = 1024
_REMEMBERED_PROMPTS = 256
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

    def capped(self, call: WireRequest) -> WireRequest:
        caps = [call.max_tokens, self._configured or self._default, self._longest]
        if self.window:
            plain, wide = call.size
            # An estimate must not leave a reply no room. Should it not fit, the server says so.
            caps.append(max(self.window - plain - wide // 3, min(_FAIR_CAP, self.window // 4)))
            caps.append(self._for_prompt.get(_prompt_of(call)))
        return replace(call, max_tokens=min(filter(None, caps)))

    def widened(self, call: WireRequest) -> bool:
        """Make room for a model that spent the default on thinking. False if there is no more."""
        if self._configured or not call.max_tokens == self._default == _DEFAULT_CAP:
            return False
        self._default = _THINKERS_CAP
        return True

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


def _prompt_of(call: WireRequest) -> str:
    return digest([message.content for message in call.messages])
