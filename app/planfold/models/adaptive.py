"""A model that puts each request in the best form that its server accepts."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from planfold.models import prompted
from planfold.models.abilities import Abilities
from planfold.models.endings import settle
from planfold.models.failures import Overflow
from planfold.models.names import ToolNames, wire_name
from planfold.models.prices import Pricing
from planfold.models.room import ReplyRoom
from planfold.models.transport import Feature, Rejected, Transport, WireReply, WireRequest
from planfold.models.truncation import CutWatch
from planfold_graphs.basics.values import digest
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import BrokenReply, ModelReply, ModelRequest, OnText, ToolSpec

log = logging.getLogger(__name__)

# Some servers ignore the newer name without a word, so the older one is tried first.
_CAP_FIELDS: tuple[Feature, ...] = ("max_tokens", "max_completion_tokens")


class AdaptiveModel:
    def __init__(
        self,
        name: str,
        transport: Transport,
        pricing: Pricing,
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        lacking: Iterable[Feature] = (),
    ) -> None:
        self.name = name
        self._transport = transport
        self._pricing = pricing
        self._temperature = temperature
        self._abilities = Abilities(lacking)
        self._room = ReplyRoom(max_tokens)
        self._cuts = CutWatch(name)

    @property
    def provider(self) -> str:
        """Who serves the model or, on a server of one's own, whose protocol that speaks."""
        return self._pricing.provider or self._pricing.client or "openai"

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._pricing.cost(input_tokens, output_tokens)

    def sends_outline(self, request: ModelRequest) -> bool:
        """Whether the server would get the outline of the request's schema, and not the whole."""
        lacking = self._abilities.lacking(_shape(request))
        call = self._prepare(request, ToolNames(request.tools), lacking, stream=False)
        return "outline" in call.features or not {"json_schema", "tool_choice"} & call.features

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelReply:
        shape = _shape(request)
        lacking = self._abilities.lacking(shape)
        emulated = bool(request.tools) and "tools" in lacking
        names = ToolNames(request.tools)
        call = self._prepare(request, names, lacking, stream=bool(on_text) and not emulated)
        streamed: list[str] = []

        def pass_on(piece: str) -> None:
            if on_text and piece and "stream" in call.features:
                streamed.append(piece)
                on_text(piece)

        reply = await self._send(call, shape, pass_on)
        self._check(call, reply)
        if emulated and reply.finish == "stop":
            reply.message = prompted.read_action(reply.message.content, request.tools)
        reply.message = names.from_wire(reply.message)
        content, shown = reply.message.content, "".join(streamed)
        if reply.finish == "stop" and not content.strip() and not reply.message.tool_calls:
            message = f"The model {self.name} sent an empty reply."
            raise BrokenReply(message, code="unusable_reply", transient=True).of(reply)
        if on_text and reply.finish != "refusal" and content != shown and content.startswith(shown):
            on_text(content[len(shown) :])
        return reply

    async def _send(self, call: WireRequest, shape: str, on_text: OnText) -> WireReply:
        try:
            reply = await self._transport.send(call, on_text)
        except Overflow as error:
            if error.shared_window and self._room.fitted_to_window(call, error.shared_window):
                raise ModelError(str(error), code=error.code, adapted=True) from None
            raise
        except Rejected as error:
            if self._room.fitted_to_model(call, error.reason):
                raise ModelError(str(error), adapted=True) from None
            if feature := self._abilities.rejected(call, shape, error.reason):
                log.info("%s; going on without %s", str(error).rstrip("."), feature)
                raise ModelError(str(error), adapted=True) from None
            raise
        self._abilities.accepted(call)
        self._room.window = reply.window or self._room.window
        if reply.input_tokens and reply.output_tokens:
            reply.cost_usd = self._pricing.cost(
                reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.stored_tokens
            )
        return reply

    def _check(self, call: WireRequest, reply: WireReply) -> None:
        """Raises `BrokenReply` unless the server read all the prompt, and the reply has an end."""
        # Providers refuse a prompt that is too long, and their counts vary with who serves a call.
        if not self._pricing.provider:
            self._cuts.check(call, reply)
        settle(reply, self.name)
        message = reply.message
        if reply.finish == "stop" and not (message.tool_calls or message.content.strip()):
            message.content = reply.thoughts
        if reply.finish == "length" and self._room.widened(call, reply):
            said = f"The model {self.name} needs more than {call.max_tokens} tokens for its reply."
            raise BrokenReply(said, code="unusable_reply", adapted=True).of(reply)

    def _prepare(
        self, request: ModelRequest, names: ToolNames, lacking: set[Feature], *, stream: bool
    ) -> WireRequest:
        features: set[Feature] = set()

        def use(feature: Feature) -> bool:
            if feature not in lacking:
                features.add(feature)
            return feature not in lacking

        messages, schema = request.messages, request.schema
        tools: list[ToolSpec] = []
        if request.tools and schema:
            # On many servers a constrained reply cannot be a tool call.
            messages, schema = prompted.with_schema(messages, schema, after_tools=True), None
        if "tools" in lacking:
            messages = prompted.without_tool_turns(messages)
        else:
            messages = [names.to_wire(message) for message in messages]
        if request.tools and use("tools"):
            tools = [names.offer(tool) for tool in request.tools]
        elif request.tools:
            messages = prompted.with_tools(messages, request.tools)
            schema = prompted.action_schema(request.tools)

        if schema:
            schema = replace(schema, name=wire_name(schema.name))
        if schema and not use("json_schema"):
            if "tool_choice" not in lacking and use("tools") and use("tool_choice"):
                tools = [ToolSpec(schema.name, "Give your reply by calling this.", schema.schema)]
            else:
                use("json_object")
                messages = prompted.with_schema(messages, schema, after_tools=False)
        elif schema and schema.outline and use("outline"):
            schema = replace(schema, schema=schema.outline)
        if any(message.role == "system" for message in messages) and not use("system"):
            messages = prompted.without_system_turns(messages)

        if stream and use("stream"):
            use("stream_options")
        temperature = self._temperature if request.temperature is None else request.temperature
        if temperature is not None and not use("temperature"):
            temperature = None
        has_cap = any(map(use, _CAP_FIELDS))
        call = WireRequest(
            purpose=request.purpose,
            messages=messages,
            features=frozenset(features),
            schema=schema if "json_schema" in features else None,
            tools=tools,
            max_tokens=request.max_output_tokens if has_cap else None,
            temperature=temperature,
        )
        return self._room.capped(call) if has_cap else call


def _shape(request: ModelRequest) -> str:
    tools = [(tool.name, tool.parameters) for tool in request.tools]
    return digest(request.schema and request.schema.schema, tools)
