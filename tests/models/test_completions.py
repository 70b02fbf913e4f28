"""Reading what servers send back."""

import asyncio
import json

import pytest

from tests.models.calls import WEATHER, failure, model_on, request, result_of, streamed_or_not
from tests.support.model_server import Call, Raw, Reply


def stream_of(*deltas, end="data: [DONE]\n\n"):
    chunks = [json.dumps({"choices": [{"delta": delta}]}) for delta in deltas]
    events = "".join(f": keep-alive\n\ndata: {chunk}\n\n" for chunk in chunks)
    return Raw(events + end, "text/event-stream")


async def test_a_stream_is_passed_on_in_pieces_and_its_usage_read(serve):
    pieces = []
    model = model_on(serve(answer=Reply("Ja, 21 °C ☀️", piece_size=3)))
    reply = await model.complete(request(), pieces.append)
    whole = await model.complete(request())
    assert pieces == ["Ja,", " 21", " °C", " ☀️"]
    assert reply == whole
    assert reply.input_tokens > reply.output_tokens > 0


@streamed_or_not
async def test_missing_usage_is_unknown_rather_than_zero(serve, on_text):
    reply = await model_on(serve(answer=Reply("Yes.", usage=False))).complete(request(), on_text)
    assert (reply.message.content, reply.input_tokens, reply.output_tokens) == ("Yes.", None, None)


@streamed_or_not
@pytest.mark.parametrize(
    ("sent", "finish", "said"),
    [
        (Reply('{"steps": [', finish="length"), "length", '{"steps": ['),
        (Reply(finish="length", extra={"reasoning": "Let me see"}), "length", ""),
        (Reply("Yes.", finish="eos_token"), "stop", "Yes."),
        (Reply("Ye", finish="model_length"), "length", "Ye"),
        (Reply("Well", finish="RECITATION"), "refusal", "content filter"),
        (Reply(extra={"refusal": "I cannot help."}), "refusal", "I cannot help."),
        (Reply("Well", finish="content_filter"), "refusal", "content filter"),
        (Reply(extra={"reasoning_content": "It is warm."}), "stop", "It is warm."),
        (Reply("", extra={"reasoning": "It is warm."}), "stop", "It is warm."),
    ],
)
async def test_how_a_reply_ended_is_told(serve, on_text, sent, finish, said):
    reply = await model_on(serve(answer=sent), max_reply_tokens=99).complete(request(), on_text)
    assert reply.finish == finish
    assert said in reply.message.content if said else not reply.message.content


async def test_reasoning_beside_an_answer_is_not_part_of_it(serve):
    pieces = []
    server = serve(answer=Reply("Yes.", extra={"reasoning_content": "Perhaps not?"}))
    reply = await model_on(server).complete(request(), pieces.append)
    assert reply.message.content == "".join(pieces) == "Yes."


@streamed_or_not
@pytest.mark.parametrize("sent", [Reply(), Reply(" \n"), Raw('{"choices": []}')])
async def test_an_empty_reply_is_never_a_success(serve, on_text, sent):
    error = await failure(model_on(serve(answer=sent)), on_text=on_text)
    assert "empty reply" in str(error)
    assert error.transient


async def test_content_may_be_a_list_of_parts(serve):
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes."}]
    reply = await model_on(serve(answer=stream_of({"content": parts}))).complete(request(), len)
    assert reply.message.content == "Yes."


@streamed_or_not
async def test_signatures_go_back_unchanged_from_another_process(serve, on_text):
    signature = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
    thoughts = {
        "reasoning_content": "The weather tool will know, so I shall call it.",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "b3BhcXVl"}],
    }
    call = Call("weather_now", {"city": "Oslo"}, signature)
    server = serve(agent=[Reply(calls=[call], extra=thoughts), "Yes."])

    reply = await model_on(server).complete(request(tools=[WEATHER]), on_text)
    await model_on(server).complete(request(*result_of(reply, "21 C"), tools=[WEATHER]))

    sent_back = server.requests[1]["messages"][2]
    assert sent_back.items() >= thoughts.items()
    assert sent_back["tool_calls"][0].items() >= signature.items()


@pytest.mark.parametrize(
    "marks",
    [
        [{"index": 0, "id": "a"}, {"index": 0, "id": "b"}],
        [{"id": "a"}, {"id": "b"}],
        [{"index": 0}, {"index": 1}],
        [{"index": 0, "id": "same"}, {"index": 1, "id": "same"}],
        [{}, {}],
    ],
)
async def test_streamed_calls_stay_apart_however_they_are_marked(serve, marks):
    functions = [
        {"name": "weather_now", "arguments": '{"city": "Oslo"}'},
        {"name": "weather_now", "arguments": {"city": "Rome"}},
    ]
    deltas = [{"tool_calls": [{**m, "function": f}]} for m, f in zip(marks, functions, strict=True)]
    reply = await model_on(serve(agent=stream_of(*deltas))).complete(request(tools=[WEATHER]), len)
    first, second = reply.message.tool_calls
    assert (first.args, second.args) == ({"city": "Oslo"}, {"city": "Rome"})
    assert first.id != second.id


@pytest.mark.parametrize(
    ("arguments", "problem"), [('{"city": "Os', "not valid JSON"), ("[1]", "a JSON object")]
)
async def test_unreadable_arguments_are_marked_and_the_talk_goes_on(serve, arguments, problem):
    model = model_on(serve(agent=[Call("weather_now", arguments), "Sorry."]))
    reply = await model.complete(request(tools=[WEATHER]))
    later = await model.complete(request(*result_of(reply, "Bad arguments."), tools=[WEATHER]))
    assert problem in reply.message.tool_calls[0].malformed
    assert later.message.content == "Sorry."


async def test_half_a_character_in_a_reply_can_be_stored(serve):
    server = serve(answer=stream_of({"content": "Warm \ud83d"}))
    pieces = []
    reply = await model_on(server).complete(request(), pieces.append)
    assert json.loads(reply.model_dump_json())["message"]["content"] == "".join(pieces)
    assert "".join(pieces).startswith("Warm")


def test_one_model_serves_one_event_loop_after_another(serve):
    model = model_on(serve(answer="Yes."))
    replies = [asyncio.run(model.complete(request())) for _ in range(3)]
    assert [reply.message.content for reply in replies] == ["Yes."] * 3
