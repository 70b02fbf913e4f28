"""The one way to a model. Each call is budgeted, retried, recorded and never made twice."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

from planfold_graphs.basics.backoff import backoff
from planfold_graphs.basics.blocking import in_thread_if
from planfold_graphs.basics.schemas import Schema
from planfold_graphs.basics.values import shrink, to_json, to_json_value
from planfold_graphs.contract.events import ModelStarted
from planfold_graphs.errors import Error, ModelError, PlanError
from planfold_graphs.llm.model import (
    BrokenReply,
    Message,
    Model,
    ModelReply,
    ModelRequest,
    ReplySchema,
    Role,
)
from planfold_graphs.llm.replies import UnusableReply, value_in, without_thoughts
from planfold_graphs.llm.strict import record, to_strict
from planfold_graphs.llm.tokens import Size, size_of_request
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.budget import Budget
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.metering import Meter, estimators
from planfold_graphs.runtime.model_calls import SentTexts

T = TypeVar("T")

_ASKS = 3
_MAX_ADAPTATIONS = 8
_MAX_CUTS = 4
_SHORTEST_MESSAGE = 400
_SCHEMA_LEVELS = 8
_CUT_NOTICE = (
    "These messages did not fit your context window, so parts were cut out, where you see "
    '"…[N more chars]…". Do not guess at them. If your reply needs them, say that they were cut.'
)


class Listener(Protocol):
    """Reads a reply while it streams."""

    def restart(self) -> None:
        """What came so far is void, and a new reply begins."""

    def feed(self, text: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    # Names the call within its run. A resumed run gets the recorded reply.
    key: str
    listener: Listener | None = None
    # Whether the call may be the one that is kept for the answer.
    may_be_last: bool = False
    retries: int = 3
    timeout_s: float | None = None
    on_retry: Callable[[Error], None] | None = None
    # What the model is asked for once it has been told why its reply is of no use.
    ask_again: str = "Give the whole reply again, mended."


class Gateway:
    def __init__(
        self, models: Mapping[Role, Model], budget: Budget, journal: Journal, instructions: str = ""
    ) -> None:
        self.instructions = instructions
        self._models, self._budget, self._journal = models, budget, journal
        self._estimators = estimators(journal)
        self._sent = SentTexts(journal.entries)

    async def text(self, request: ModelRequest, how: CallOptions) -> str:
        return await self.read(request, how, _as_text)

    async def data(
        self,
        request: ModelRequest,
        how: CallOptions,
        name: str,
        schema: Schema,
        *,
        is_spelt_out: bool = False,
    ) -> Any:
        """A value that satisfies any JSON Schema; `name` is the schema's name on the wire."""
        strict = to_strict(schema, levels=_SCHEMA_LEVELS)
        # Strict mode wants an object at the root.
        is_wrapped = not (strict.get("type") == "object" and "properties" in schema)
        wire = ReplySchema(name, record(value=strict) if is_wrapped else strict, not is_spelt_out)
        if not is_spelt_out:
            # Some servers ignore the schema, and others only make a grammar of it.
            what = '{"value":...}, whose value' if is_wrapped else "one JSON object that"
            rule = f'Reply with {what} fits the JSON Schema "{name}":\n{to_json(schema)}'
            request = _with_rules(request, after=rule)
        read = partial(value_in, schema=schema, is_wrapped=is_wrapped)
        is_slow = '"pattern' in to_json(schema)
        return await self.read(replace(request, schema=wire), how, read, is_slow=is_slow)

    async def read(
        self,
        request: ModelRequest,
        how: CallOptions,
        read: Callable[[str], T],
        *,
        is_slow: bool = False,
    ) -> T:
        """What `read` makes of the reply. A reply that it refuses goes back with the reason.

        A schema's outline gets one try.
        """
        messages = request.messages
        for number in range(1, _ASKS + 1):
            again = replace(how, key=keys.model_ask(how.key, number))
            reply = await self.call(replace(request, messages=messages), again)
            try:
                return await in_thread_if(is_slow, partial(read, whole_text(reply)))
            except (UnusableReply, PlanError) as error:
                refusal = error
            said = Message(role="assistant", content=shrink(reply.message.content, 8000) or "…")
            advice = Message(role="user", content=f"{refusal}\n{how.ask_again}")
            messages = [*request.messages, said, advice]
            request = _without_outline(request)
        if isinstance(refusal, PlanError):
            raise refusal
        message = f"The model gave no usable {request.purpose} in {_ASKS} tries. {refusal}"
        raise ModelError(message, code="unusable_reply")

    async def call(self, request: ModelRequest, how: CallOptions) -> ModelReply:
        """One reply, however many tries it takes. Raises `ModelError` or `BudgetError`."""
        if recorded := self._journal.find(keys.model_reply(how.key)):
            return ModelReply.model_validate(recorded.data["reply"])
        if self.instructions:
            request = _with_rules(request, before=self.instructions)
        # A step that is started over keeps its words, unless it is asked something else.
        earlier = self._journal.superseded.get(keys.model_reply(how.key))
        if earlier and self._sent.has_messages(earlier.data["started"], request):
            return ModelReply.model_validate(earlier.data["reply"])
        failures = adaptations = cuts = cut_chars = 0
        sent = request
        while True:
            try:
                return await self._call_once(sent, how, cut_chars)
            except ModelError as error:
                if error.adapted and adaptations < _MAX_ADAPTATIONS:
                    adaptations += 1
                elif error.code == "context_window" and cuts < _MAX_CUTS:
                    cuts += 1
                    sent, more = _shortened(request, cuts)
                    if more <= cut_chars:
                        raise
                    cut_chars = more
                elif error.transient and failures < how.retries:
                    failures += 1
                    wait = backoff(failures) if error.retry_after is None else error.retry_after
                    if wait >= self._budget.seconds_left:
                        raise
                    if how.on_retry:
                        how.on_retry(error.error)
                    await asyncio.sleep(wait)
                else:
                    raise

    async def _call_once(
        self, request: ModelRequest, how: CallOptions, cut_chars: int
    ) -> ModelReply:
        if (model := self._models.get(request.role)) is None:
            raise ModelError("No model is configured. Name one with --model.", code="no_model")
        # The budget and the record are to hold the schema that is sent.
        if request.schema and request.schema.outline and not _sends_outline(model, request):
            request = _without_outline(request)
        size, estimator = size_of_request(request), self._estimators[model.name]
        async with self._budget.model_call(
            model,
            partial(estimator.tokens, size),
            may_be_last=how.may_be_last,
            is_parallel=bool(request.step_id),
        ) as allowed:
            if allowed is not None:
                most = min(allowed, request.max_output_tokens or allowed)
                request = replace(request, max_output_tokens=most)
            start = ModelStarted(
                role=request.role,
                purpose=request.purpose,
                model=model.name,
                step_id=request.step_id,
                estimated_tokens=estimator.tokens(size),
                cut_chars=cut_chars or None,
            )
            meter = Meter(self._journal, model, start, self._sent.packed(request))
            reply = await _metered(meter, request, how, size)
            if reply.input_tokens:
                estimator.learn(size, reply.input_tokens)
            return reply


def _sends_outline(model: Model, request: ModelRequest) -> bool:
    return hasattr(model, "sends_outline") and model.sends_outline(request)


def _without_outline(request: ModelRequest) -> ModelRequest:
    return replace(request, schema=request.schema and replace(request.schema, outline=None))


def whole_text(reply: ModelReply) -> str:
    """The reply's content. Raises `UnusableReply` if the model refused or was cut short."""
    if reply.finish == "length":
        raise UnusableReply("The reply was cut at its length limit. It must be shorter.")
    if reply.finish == "refusal":
        raise UnusableReply(f"The model refused: {shrink(reply.message.content, 300)}")
    return reply.message.content


async def _metered(meter: Meter, request: ModelRequest, how: CallOptions, size: Size) -> ModelReply:
    pieces: list[str] | None = None

    def so_far() -> ModelReply:
        return ModelReply(message=Message(role="assistant", content="".join(pieces or ())))

    try:
        await meter.open()
        reply = await _complete(meter.model, request, how, pieces := [])
    except BrokenReply as error:
        meter.spent(error.reply or so_far(), error.error)
        raise
    except ModelError as error:
        if pieces:
            meter.spent(so_far(), error.error)
        else:
            meter.refused(error.error)
        raise
    except asyncio.CancelledError:
        cancelled = Error(code="cancelled", message="The call was cut off.")
        if pieces is None:
            meter.refused(cancelled)
        else:
            meter.spent(so_far(), cancelled)
        raise
    plain = to_json_value(reply.model_dump(exclude_defaults=True))
    counted = list(size) if reply.input_tokens else None
    meter.spent(reply, key=keys.model_reply(how.key), reply=plain, size=counted)
    return ModelReply.model_validate(plain)


async def _complete(
    model: Model, request: ModelRequest, how: CallOptions, pieces: list[str]
) -> ModelReply:
    def hear(piece: str) -> None:
        pieces.append(piece)
        if how.listener:
            how.listener.feed(piece)

    if how.listener:
        how.listener.restart()
    try:
        async with asyncio.timeout(how.timeout_s) as timeout:
            return await model.complete(request, hear if how.listener else None)
    except TimeoutError:
        if not timeout.expired():
            raise
        message = f"The model gave no reply within {how.timeout_s:g} s."
        raise BrokenReply(message, code="timeout", transient=True) from None


def _with_rules(request: ModelRequest, *, before: str = "", after: str = "") -> ModelRequest:
    first, *rest = request.messages
    content = "\n\n".join(filter(None, (before, first.content, after)))
    return replace(request, messages=[first.model_copy(update={"content": content}), *rest])


def _as_text(text: str) -> str:
    if not (said := without_thoughts(text).strip()):
        raise UnusableReply("The reply was empty.")
    return said


def _shortened(request: ModelRequest, halvings: int) -> tuple[ModelRequest, int]:
    """`request` with the middles of its long messages cut out, and how many characters went."""
    longest = max(len(to_json(m.content).encode(errors="replace")) for m in request.messages)
    limit = max(longest >> halvings, _SHORTEST_MESSAGE)
    kept = [m.model_copy(update={"content": shrink(m.content, limit)}) for m in request.messages]
    gone = sum(len(m.content) for m in request.messages) - sum(len(m.content) for m in kept)
    return _with_rules(replace(request, messages=kept), after=_CUT_NOTICE), gone
