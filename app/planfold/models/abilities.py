"""Learning from a server's refusals what it cannot do."""

import re
from collections.abc import Iterable

from planfold.models.transport import Feature, WireRequest

# How servers name each feature when they refuse it. The first match takes the blame, so a
# feature stands before those whose words its refusals also hold.
_WORDS: dict[Feature, str] = {
    "temperature": r"temperature",
    "max_completion_tokens": r"max_(completion|output)_tokens",
    "max_tokens": r"max_(new_|output_)?tokens",
    "stream_options": r"stream_options|include_usage",
    "outline": r"\bstrict\b|invalid (json )?schema|empty schema|additionalproperties",
    "json_schema": r"json.schema|response.format|structured.output|guided|grammar",
    "json_object": r"json.object|json.mode|response.format",
    "tool_choice": r"tool.choice",
    "tools": r"\btools?\b|tool.choice|function.call",
    "stream": r"\bstream(ing)?\b",
    "system": r"(system|developer)\W+(role|message|instruction|prompt)|role.{0,40}'system'",
}
# The features that carry a schema, in the order in which they are given up.
_SHAPING: tuple[Feature, ...] = ("outline", "json_schema", "tool_choice", "json_object", "tools")
_ABOUT_THE_SCHEMA = re.compile(
    r"invalid (json )?schema|invalid grammar|in context=|keyword|\$ref|\$defs|anyof|\benum\b"
    r"|additionalproperties|recursi|too (many|complex|large|deep|long)|exceed|\.parameters"
)
_REMEMBERED_SHAPES = 256


class Abilities:
    """A shape is the digest of a request's schema and tools.

    A feature is given up for the whole model only if the server names it and has never accepted
    it. Otherwise it is given up for the one shape.
    """

    def __init__(self, lacking: Iterable[Feature] = ()) -> None:
        self._lacking = set(lacking)
        self._proven: set[Feature] = set()
        self._lacking_for: dict[str, set[Feature]] = {}

    def lacking(self, shape: str) -> set[Feature]:
        return self._lacking | self._lacking_for.get(shape, set())

    def accepted(self, call: WireRequest) -> None:
        self._proven |= call.features

    def rejected(self, call: WireRequest, shape: str, reason: str) -> Feature | None:
        """Give up the feature that is to blame. None if there is nothing left to give up."""
        reason = reason.lower()
        named = next(
            (f for f, words in _WORDS.items() if f in call.features and re.search(words, reason)),
            None,
        )
        about_this_shape = named in self._proven or _ABOUT_THE_SCHEMA.search(reason)
        if named and not (named in _SHAPING and about_this_shape):
            self._lacking.add(named)
            return named
        if suspect := named or next((f for f in _SHAPING if f in call.features), None):
            self._lacking_for.setdefault(shape, set()).add(suspect)
            if len(self._lacking_for) > _REMEMBERED_SHAPES:
                del self._lacking_for[next(iter(self._lacking_for))]
            return suspect
        # The plainest form failed too, so the shape was never the cause.
        self._lacking_for.pop(shape, None)
        return None
