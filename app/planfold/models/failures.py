"""Turning a server's failures into errors that name the fix and hold no key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from planfold.models.transport import Rejected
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
# One request is more than the key may use in a minute, so waiting cannot help.
_OVER_THE_RATE = re.compile(r"request too large.*?\blimit:? (\d+)")
# The room that was kept for the reply counts towards what did not fit.
_WITH_THE_REPLY = re.compile(
    r"max.?(new|output|completion)?.?tokens|output tokens|(in|for) the (completion|output)"
)
_OTHER_API = re.compile(
    r"(only supported in|please use|use the) /?(v1/responses|responses api)"
    r"|chatcompletion operation does not work|unsupported_api_for_model"
)
_WAIT = re.compile(
    r"(?:retry.?delay\W+|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?[a-z]+ ?){1,3})"
)
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|h|m|s)")
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_WINDOW = re.compile(
    r"(?:context[ _-]?(?:length|window|size|limit)|n_ctx|max_model_len|max_total_tokens"
    r"|model length|limit of|tokens allowed|prompt length is|greater than|>|<=)"
    r"\D{0,16}(\d[\d,]{2,}+)(?! \+)"
)
_QUOTA = re.compile(
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing.hard.limit"
    r"|exceeded your current quota(?!.*retry( in|.?delay))"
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


class Overflow(ModelError):
    code = "context_window"
    # The tokens that a prompt and its reply may have together, if the server counts both.
    shared_window: int | None = None


class NotServed(ModelError):
    """There is no such model, or no such route."""


class OtherApi(ModelError):
    """The model must be called through the Responses API."""


def overflow(model: str, said: str) -> Overflow:
    said = said.lower()
    if rate := _OVER_THE_RATE.search(said):
        error = Overflow(
            f"The request is larger than the {rate[1]} tokens a minute that this key may use on "
            f"the model {model}. Offer fewer tools, shorten the input, or raise the rate limit."
        )
        error.shared_window = int(rate[1])
        return error
    window = int(found[1].replace(",", "")) if (found := _WINDOW.search(said)) else None
    size = f" of {window} tokens" if window else ""
    error = Overflow(
        f"The request does not fit the context window{size} of the model {model}. "
        "Offer fewer tools, shorten the input, or use a model with a larger window."
    )
    error.shared_window = window if _WITH_THE_REPLY.search(said) else None
    return error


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

    def cut_short(self) -> BrokenReply:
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
        is_too_long = status == 413 or _OVERFLOW.search(reason)
        if _OVER_THE_RATE.search(reason) or (is_too_long and status != 429):
            return overflow(self.model, reason)
        if status in (400, 404) and _OTHER_API.search(reason):
            return OtherApi(f"{self} refused the request ({quoted}).")
        if _FILTERED.search(reason):
            return ModelError(f"{self} blocked the request by its content filter ({quoted}).")
        bad_sample = _BAD_SAMPLE.search(reason)
        if not bad_sample and (status in (400, 422) or _LACKS_FEATURE.match(reason)):
            return Rejected(f"{self} refused the request ({quoted}).", reason)
        if status in (404, 405):
            return NotServed(
                f"{self} does not serve {self.model} ({quoted}). "
                f"Check {self.model_setting} and {self.url_setting}."
            )
        wait = retry_after(headers or {})
        return ModelError(
            f"{self} failed ({quoted}).",
            transient=bool(bad_sample) or status in (408, 409, 425, 429) or status >= 500,
            retry_after=_wait_in(reason) if wait is None else wait,
        )


def _wait_in(reason: str) -> float | None:
    """Gemini names the wait only in its body, and a gateway may drop another's header."""
    waits = [_SPAN.findall(said) for said in _WAIT.findall(reason)]
    return max((sum(float(n) * _SECONDS[u] for n, u in w) for w in waits if w), default=None)
