"""Requests, and ways to make them, that the model tests share."""

import pytest

from planfold.models import ModelOptions, open_model
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message, ModelRequest, ReplySchema, ToolSpec
from planfold_graphs.llm.strict import TEXT, record

VERDICT = ReplySchema("verdict", record(reason=TEXT, verdict=TEXT))
CONTINUE = {"reason": "The evidence is enough.", "verdict": "continue"}
WEATHER = ToolSpec(
    "weather.now",
    "The weather in a city.",
    {
        "type": "object",
        "properties": {"city": TEXT, "unit": {"type": "string", "default": "C"}},
        "required": ["city"],
    },
)

streamed_or_not = pytest.mark.parametrize("on_text", [None, len], ids=["whole", "streamed"])


def model_on(server, **options):
    return open_model("m", ModelOptions(**{"base_url": server.url, "api_key": "k", **options}))


def request(*later, text="Is it warm in Oslo?", **fields):
    messages = [Message(role="system", content="Be brief."), Message(role="user", content=text)]
    return ModelRequest(role="judge", purpose="test", messages=[*messages, *later], **fields)


def result_of(reply, content):
    """The turns that follow a reply's tool calls, after a trip through the store's JSON."""
    stored = Message.model_validate_json(reply.message.model_dump_json())
    results = [Message(role="tool", content=content, tool_call_id=c.id) for c in stored.tool_calls]
    return [stored, *results]


async def settled(model, asked, on_text=None):
    """Call again after each adaptation, as the engine does."""
    for _ in range(12):
        try:
            return await model.complete(asked, on_text)
        except ModelError as error:
            if not error.adapted:
                raise
    pytest.fail("the model adapts for ever")


async def failure(model, asked=None, on_text=None):
    with pytest.raises(ModelError) as caught:
        await settled(model, asked or request(), on_text)
    return caught.value
