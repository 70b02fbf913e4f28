"""Turning a server's failures into errors that name the fix and hold no key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from planfold.models.transport import Rejected, WireRequest
from planfold.retry_after import retry_after
from planfold_graphs.basics.redaction import redact
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import BrokenReply

_MAX_QUOTED = 300
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|(prompt|input) is too long|maximum prompt length"
    r"|input token(s| count).{0,30}exceed|max_model_len|maximum model length"
    r"|sequence length is greater|`inputs` tokens"
)
_WINDOW = re.compile(
    r"(?:context[ _-]?(?:length|window|size|limit)|n_ctx|max_model_len|model length|limit of"
    r"|tokens allowed|prompt length is|greater than|>|<=)\D{0,16}(\d[\d,]{2,})"
)
_QUOTA = re.compile(
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing.hard.limit"
    r"|exceeded your current quota(?!.*retry in)"
)
_BAD_KEY = re.compile(r"(invalid|incorrect|missing).api.key|api.key.(not valid|invalid|expired)")
_FILTERED = re.compile(r"content.(filter|policy|management)|invalid_prompt")
# The request was fine, and the server could not parse what the model wrote.
_BAD_SAMPLE = re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed")
# Some servers say this with 404, 500 or 501 where 400 was due.
_LACKS_FEATURE = re.compile(
    r"(?=.*(tool|response.format|json.schema|grammar|requested parameters|system role))"
    r"(?=.*(not support|unsupported|not implemented|requires --|no endpoints found"
    r"|failed to parse))"
)
_SMALLEST_WINDOW = 1024
_KEPT_HEAD_TOKENS = 8
# Prose has between four and five, and JSON fewer.
_MAX_CHARACTERS_A_TOKEN = 5.5


def overflow(model: str, said: str) -> ModelError:
    window = _WINDOW.search(said.lower())
    size = f" of {window[1].rstrip(',')} tokens" if window else ""
    return ModelError(
        f"The request does not fit the context window{size} of the model {model}. "
        "Offer fewer tools, shorten the input, or use a model with a larger window.",
        code="context_window",
    )


def silent_cut(model: str, call: WireRequest, counted: int | None) -> ModelError | None:
    """Ollama drops the start of a prompt that does not fit, and answers as if all were well.

    It keeps the window or half of it, so its count is about a power of two, and too low.
    """
    if not counted or counted < _SMALLEST_WINDOW:
        return None
    if counted - 2 ** (counted.bit_length() - 1) > _KEPT_HEAD_TOKENS:
        return None
    characters = sum(len(" ".join(message.content.split())) for message in call.messages)
    if characters <= counted * _MAX_CHARACTERS_A_TOKEN:
        return None
    return ModelError(
        f"The request does not fit the context window of the model {model}: the server read only "
        f"{counted} tokens of it. Enlarge the window (on Ollama, with OLLAMA_CONTEXT_LENGTH), "
        "offer fewer tools, or shorten the input.",
        code="context_window",
    )


@dataclass(frozen=True, kw_only=True)
class ModelHost:
    """A model's server, as errors speak of it."""

    model: str
    timeout_s: float
    url: str | None = None
    key_setting: str = "the chat model's API key"
    url_setting: str = "the chat model's URL"
    model_setting: str = "the chat model's name"
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"The model server at {self.url}" if self.url else f"The model {self.model}"

    def quote(self, said: str) -> str:
        line = " ".join(redact(said, self.secrets).split()).rstrip(".") or "no reason given"
        return line if len(line) <= _MAX_QUOTED else f"{line[:_MAX_QUOTED]}…"

    def unreachable(self, why: str) -> ModelError:
        return ModelError(
            f"{self} cannot be reached ({self.quote(why)}). Start it, or check {self.url_setting}.",
            transient=True,
        )

    def silent(self) -> ModelError:
        return BrokenReply(
            f"{self} timed out: it sent nothing for {self.timeout_s:g} s. "
            "If it is only slow, raise PLANFOLD_MODEL_TIMEOUT.",
            transient=True,
        )

    def cut_short(self) -> ModelError:
        return BrokenReply(f"{self} broke off before the end of its reply.", transient=True)

    def unreadable(self, body: str) -> ModelError:
        return ModelError(
            f"{self} did not send a chat completion ({self.quote(body)}). "
            f"Check {self.url_setting}, which usually ends in /v1."
        )

    def failed(
        self, status: int, said: str, details: str = "", headers: Mapping[str, str] | None = None
    ) -> ModelError:
        """`said` is the error's message, and `details` its other fields."""
        reason = " ".join(f"{said} {details}".lower().split())[:4000]
        quoted = f"HTTP {status}: {self.quote(said)}"
        if status in (401, 403) or _BAD_KEY.search(reason):
            return ModelError(f"{self} denied access ({quoted}). Check {self.key_setting}.")
        if status == 402 or _QUOTA.search(reason):
            return ModelError(
                f"{self} has no quota left for this key ({quoted}). "
                f"Add credit, or change {self.key_setting}."
            )
        if status != 429 and (status == 413 or _OVERFLOW.search(reason)):
            # Where the room kept for the reply is what does not fit, a call without a cap may.
            error = overflow(self.model, reason)
            if "max_tokens" in reason and "too large" in reason:
                return Rejected(str(error), reason, code=error.code)
            return error
        if _FILTERED.search(reason):
            return ModelError(f"{self} blocked the request by its content filter ({quoted}).")
        bad_sample = _BAD_SAMPLE.search(reason)
        if not bad_sample and (status in (400, 422) or _LACKS_FEATURE.match(reason)):
            return Rejected(f"{self} refused the request ({quoted}).", reason)
        if status in (404, 405):
            return ModelError(
                f"{self} does not serve {self.model} ({quoted}). "
                f"Check {self.model_setting} and {self.url_setting}."
            )
        return ModelError(
            f"{self} failed ({quoted}).",
            transient=bool(bad_sample) or status in (408, 409, 425, 429) or status >= 500,
            retry_after=retry_after(headers or {}),
        )
