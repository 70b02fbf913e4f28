"""A model that puts each request in the best form that its server accepts."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from planfold.models import prompted
from planfold.models.abilities import Abilities
from planfold.models.failures import silent_cut
from planfold.models.names import ToolNames, wire_name
from planfold.models.prices import Pricing
from planfold.models.transport import Feature, Rejected, Transport, WireRequest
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
        self._max_tokens = max_tokens
        self._abilities = Abilities(lacking)

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._pricing(input_tokens, output_tokens)

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelReply:
        shape = digest(
            request.schema and request.schema.schema,
            [(tool.name, tool.parameters) for tool in request.tools],
        )
        lacking = self._abilities.lacking(shape)
        emulated = bool(request.tools) and "tools" in lacking
        names = ToolNames(request.tools)
        call = self._prepare(request, names, lacking, stream=bool(on_text) and not emulated)
        streamed: list[str] = []

        def pass_on(piece: str) -> None:
            if on_text and piece and "stream" in call.features:
                streamed.append(piece)
                on_text(piece)

        try:
            reply = await self._transport.send(call, pass_on)
        except Rejected as error:
            if feature := self._abilities.rejected(call, shape, error.reason):
                log.info("%s; going on without %s", str(error).rstrip("."), feature)
                raise ModelError(str(error), adapted=True) from None
            raise
        self._abilities.accepted(call)
        if cut := silent_cut(self.name, call, reply.input_tokens):
            raise cut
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
        if any(message.role == "system" for message in messages) and not use("system"):
            messages = prompted.without_system_turns(messages)

        if stream and use("stream"):
            use("stream_options")
        temperature = self._temperature if request.temperature is None else request.temperature
        if temperature is not None and not use("temperature"):
            temperature = None
        cap = min(filter(None, [request.max_output_tokens, self._max_tokens]), default=None)
        if not (cap and self._abilities.allows_cap(cap) and any(map(use, _CAP_FIELDS))):
            cap = None
        return WireRequest(
            purpose=request.purpose,
            messages=messages,
            features=frozenset(features),
            schema=schema if "json_schema" in features else None,
            tools=tools,
            max_tokens=cap,
            temperature=temperature,
        )
