"""How many tokens a text takes, judged without the model's tokenizer."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from planfold_graphs.basics.values import to_json
from planfold_graphs.llm.model import Message, ModelRequest, ToolSpec

# What tokenizers hold as one token. Many spend one on each digit, and on each mark.
_TOKEN = re.compile(
    rb"(?<=[a-z]{8})[a-z]{1,2}"  # the tail of a long word, which few vocabularies have
    rb"| ?(?:\b[A-Z])?[a-z]{1,4}"
    rb'|"[:,]"?|[{\[]"|\s{1,8}(?=\s)|.',
    re.DOTALL,
)
_BEYOND_ASCII = bytes(range(128, 256))
# A chat template's marks around one message.
_FRAME = 8
_MARGIN = 1.1
# No tokenizer packs text beyond ASCII more tightly, so a lower count is of something else.
_LEAST_A_BYTE = 1 / 8


class Size(NamedTuple):
    """Tokens of ASCII, on the high side, and bytes of other text: a token each at worst."""

    plain: int
    wide: int

    @property
    def tokens(self) -> int:
        return self.plain + self.wide

    @property
    def likely(self) -> int:
        """What a large vocabulary makes of it."""
        return self.plain * 2 // 3 + self.wide // 6


def size_of(text: str) -> Size:
    data = text.encode(errors="replace")
    plain = data.translate(None, _BEYOND_ASCII)
    return Size(_TOKEN.subn(b"", plain)[1], len(data) - len(plain))


def text_of(message: Message) -> str:
    return message.content + "".join(call.name + to_json(call.args) for call in message.tool_calls)


def size_of_prompt(messages: list[Message], tools: list[ToolSpec], rest: str = "") -> Size:
    offered = [to_json([tool.name, tool.description, tool.parameters]) for tool in tools]
    plain, wide = size_of("".join([*map(text_of, messages), *offered, rest]))
    return Size(plain + _FRAME * len(messages), wide)


def size_of_request(request: ModelRequest) -> Size:
    schema = to_json(request.schema.shortest) if request.schema else ""
    return size_of_prompt(request.messages, request.tools, schema)


@dataclass
class Estimator:
    """Estimates one model's prompts on the safe side, and learns from the counts it reports."""

    _a_wide_byte: float = 1
    # How far a count has passed its estimate: as a factor, and in tokens.
    _factor: float = 1
    _excess: int = 0

    def tokens(self, size: Size) -> int:
        tokens = self._unscaled(size)
        # A template that adds much to a short prompt does not multiply a long one.
        return round(min(tokens * self._factor, 4 * size.plain + size.wide + self._excess))

    def learn(self, size: Size, counted: int) -> None:
        if size.wide and counted >= size.wide * _LEAST_A_BYTE:
            # The rest of the prompt took some of the count, so the true rate is lower still.
            self._a_wide_byte = min(self._a_wide_byte, _MARGIN * counted / size.wide)
        if counted > (expected := self._unscaled(size)):
            self._factor = max(self._factor, _MARGIN * counted / expected)
            self._excess = max(self._excess, round(counted - expected))

    def _unscaled(self, size: Size) -> float:
        return size.plain + size.wide * self._a_wide_byte
