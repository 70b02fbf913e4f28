"""Prompts and replies that do not fit, on servers that say so and on one that does not."""

import asyncio
import json

import pytest

from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message
from tests.models.calls import failure, model_on, request, settled
from tests.support.model_server import HttpError, Raw, Reply, prompt_of

PROSE = "A reply that is long enough to come in several pieces. "
AT_THE_CAP = {"prompt_tokens": 9, "completion_tokens": 8192}
# Each is formatted with the window, the cap, the prompt's tokens and their total.
REFUSALS = {
    "vLLM": "This model's maximum context length is {0} tokens. However, you requested {1} output "
    "tokens and your prompt contains at least {2} input tokens, for a total of at least {3}.",
    "older vLLM": "This model's maximum context length is {0} tokens. However, you requested {3} "
    "tokens ({2} in the messages, {1} in the completion).",
    "TGI": "`inputs` tokens + `max_new_tokens` must be <= {0}. Given: {2} `inputs` tokens and {1} "
    "`max_new_tokens`",
    "Anthropic": "input length and `max_tokens` exceed context limit: {2} + {1} > {0}",
    "a rate limit": "Request too large for m on tokens per min (TPM): Limit {0}, Requested {3}. "
    "The input or output tokens must be reduced in order to run successfully.",
}


def sharing(window, refusal, characters_a_token=4):
    """A server on which the prompt and the reply's cap must fit together."""

    def reply(body):
        cap, read = body["max_tokens"], len(prompt_of(body)) // characters_a_token
        if refusal == "vLLM" and cap > window:
            said = (
                f"max_tokens={cap} cannot be greater than max_model_len=max_total_tokens={window}."
            )
            return HttpError(400, f"{said} Please request fewer output tokens.")
        said = REFUSALS[refusal].format(window, cap, read, read + cap)
        status = 429 if refusal == "a rate limit" else 400
        return HttpError(status, said) if read + cap > window else "Yes."

    return reply


@pytest.mark.parametrize("window", [4096, 8192])
@pytest.mark.parametrize("refusal", REFUSALS)
async def test_a_cap_that_does_not_fit_is_lowered_once_and_the_prompt_kept(serve, refusal, window):
    server = serve(answer=sharing(window, refusal))
    model, asked = model_on(server), request(text=PROSE * 100, max_output_tokens=16_384)
    await settled(model, asked)
    await model.complete(asked)
    _, *fitted = (body["max_tokens"] for body in server.requests)
    assert len(fitted) == 2 and min(fitted) > window / 2


async def test_a_cap_is_lowered_further_where_the_prompt_is_denser_than_it_looks(serve):
    server = serve(answer=sharing(8192, "vLLM", characters_a_token=1))
    await settled(model_on(server), request(text=PROSE * 130))
    assert 256 <= server.requests[-1]["max_tokens"] < 1100


@pytest.mark.parametrize("refusal", ["vLLM", "a rate limit"])
async def test_a_prompt_that_alone_does_not_fit_is_an_overflow_at_once(serve, refusal):
    server = serve(answer=sharing(8192, refusal))
    error = await failure(model_on(server), request(text=PROSE * 1000))
    assert (error.code, error.transient, len(server.requests)) == ("context_window", False, 1)
    assert "8192 tokens" in str(error)


@pytest.mark.parametrize(
    "said",
    [
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens.",
        "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens for m",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "maxOutputTokens is too high",
    ],
)
async def test_a_cap_above_the_models_own_is_lowered_to_it(serve, said):
    server = serve(
        answer=lambda body: HttpError(400, said) if body["max_tokens"] > 4096 else "Yes."
    )
    model = model_on(server)
    await settled(model, request())
    await model.complete(request(max_output_tokens=100))
    assert [body["max_tokens"] for body in server.requests] == [8192, 4096, 100]


@pytest.mark.parametrize(
    ("sent", "caps"),
    [
        (Reply("And so on, " * 9, finish="length", usage=AT_THE_CAP), [8192]),
        (Reply(finish="length", extra={"reasoning_content": "Hm, "}), [8192, 32_768]),
        (Reply("<think>Hm, ", finish="length"), [8192, 32_768]),
        (Reply("So", finish="length", extra={"reasoning_content": "Hm, "}), [8192, 32_768]),
        (Reply(PROSE, finish="length", usage=AT_THE_CAP), [8192, 32_768]),
        (Reply(PROSE, finish="length"), [8192]),
    ],
    ids=["circles", "thinks on", "in tags", "thinks long", "says much", "cut by the server"],
)
async def test_a_reply_has_a_cap_which_is_widened_once_unless_it_repeats_itself(serve, sent, caps):
    server = serve(answer=sent)
    reply = await settled(model_on(server), request())
    assert (reply.finish, [body["max_tokens"] for body in server.requests]) == ("length", caps)


@pytest.mark.parametrize(("cut", "next_cap"), [("<think>Hm, ", 32_768), (PROSE, 8192)])
async def test_calls_at_once_are_all_widened_and_only_a_thinker_stays_so(serve, cut, next_cap):
    short = Reply(cut, finish="length", usage=AT_THE_CAP)
    server = serve(answer=lambda b: short if b["max_tokens"] < 9000 else "Y")
    model = model_on(server)
    replies = await asyncio.gather(*(settled(model, request(text=text)) for text in "ab"))
    sent = len(server.requests)
    await settled(model, request(text="c"))
    assert [reply.finish for reply in replies] == ["stop"] * 2
    assert server.requests[sent]["max_tokens"] == next_cap


async def test_a_stream_that_ignores_the_cap_is_left(serve):
    server = serve(answer=Reply("la " * 400, piece_size=3, cut="stall"))
    reply = await model_on(server, max_reply_tokens=10).complete(request(), len)
    assert (reply.finish, len(reply.message.content) < 200) == ("length", True)


def ollama(serve, window, *, tells_window):
    """Drops the oldest messages but the system's, and then the oldest tokens, without a word."""

    def count(messages):
        return sum(len(message["content"]) // 4 + 4 for message in messages)

    def reply(body):
        system, *rest = body["messages"]
        is_whole = count(body["messages"]) <= window
        while len(rest) > 1 and count([system, *rest]) > window:
            del rest[0]
        usage = {"prompt_tokens": min(count([system, *rest]), window), "completion_tokens": 2}
        return Reply(
            "Yes." if is_whole else "How can I help?", usage=usage, fingerprint="fp_ollama"
        )

    server = serve(answer=reply)
    if tells_window:
        server.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": window}]}
    return model_on(server)


@pytest.mark.parametrize(
    ("window", "tells_window", "goal", "result"),
    [(4096, False, 60, 50), (4096, False, 3, 75), (4096, True, 3, 74), (3000, True, 20, 13)],
)
async def test_a_conversation_overflows_when_ollama_first_drops_a_message(
    serve, window, tells_window, goal, result
):
    model, turns = ollama(serve, window, tells_window=tells_window), []
    with pytest.raises(ModelError) as caught:
        for _ in range(30):
            reply = await model.complete(request(*turns, text=PROSE * goal))
            assert reply.message.content == "Yes."
            turns += [reply.message, Message(role="user", content=PROSE * result)]
    assert caught.value.code == "context_window"
    assert reply.input_tokens + len(PROSE) * result / 3 > window


@pytest.mark.parametrize(("window", "tells_window"), [(4096, False), (3000, True)])
async def test_a_prompt_a_little_past_ollamas_window_overflows(serve, window, tells_window):
    model = ollama(serve, window, tells_window=tells_window)
    await model.complete(request(text=PROSE * (window // 14 - 3)))
    error = await failure(model, request(text=PROSE * (window // 13)))
    assert f"only {window} tokens" in str(error)


def counting(tokens):
    choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
    return Raw(json.dumps({"choices": [choice], "usage": {"prompt_tokens": tokens}}))


@pytest.mark.parametrize("counted", [4096, 2050, 6144])
async def test_a_count_that_stops_at_a_window_is_an_overflow_from_then_on(serve, counted):
    model = model_on(serve(answer=counting(counted)))
    for text in (PROSE * 600, PROSE * (counted // 13)):
        error = await failure(model, request(text=text))
        assert (error.code, f"only {counted} tokens" in str(error)) == ("context_window", True)


@pytest.mark.parametrize(
    ("counted", "text"),
    [(4096, PROSE * 330), (2050, "word" + " " * 40_000), (3000, PROSE * 600), (16, PROSE * 600)],
    ids=["fits", "padded", "no window", "a cached prompt"],
)
async def test_other_low_counts_are_not_taken_for_a_cut(serve, counted, text):
    reply = await model_on(serve(answer=counting(counted))).complete(request(text=text))
    assert reply.input_tokens == counted


async def test_a_round_count_is_no_window_where_a_longer_prompt_was_read(serve):
    model = model_on(serve(answer=[counting(9000), counting(4096)]))
    await model.complete(request(text=PROSE * 700))
    assert (await model.complete(request(text="1234567 " * 1100))).input_tokens == 4096


@pytest.mark.parametrize("counted", [10, 1500])
async def test_a_count_that_never_changes_is_not_taken_for_a_cut(serve, counted):
    model, text = model_on(serve(answer=counting(counted))), PROSE * 100
    reply = await model.complete(request(text=text))
    later = await model.complete(
        request(reply.message, Message(role="user", content=text), text=text)
    )
    assert later.input_tokens == counted
