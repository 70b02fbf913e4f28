"""Failures name their cause and their fix, and say whether to try again."""

import json
import socket
import time
from email.utils import formatdate

import pytest

from planfold.models import ModelOptions, open_model
from tests.models.calls import VERDICT, failure, model_on, request, streamed_or_not
from tests.support.model_server import HttpError, Raw, Reply, Silence

LONG = "A reply that is long enough to come in several pieces. " * 3


@pytest.mark.parametrize(
    ("sent", "transient", "named"),
    [
        (HttpError(401, "Incorrect API key provided"), False, "OPENAI_API_KEY"),
        (HttpError(403, "Forbidden"), False, "OPENAI_API_KEY"),
        (HttpError(400, "API key not valid. Please pass a valid key."), False, "OPENAI_API_KEY"),
        (HttpError(404, "model 'm' not found"), False, "--model"),
        (HttpError(429, "No more", code="insufficient_quota"), False, "Add credit"),
        (HttpError(400, "Filtered", code="content_filter"), False, "content filter"),
        (Raw("<html>Welcome</html>", "text/html"), False, "OPENAI_BASE_URL"),
        (Raw("[1]"), False, "did not send a chat completion"),
        (HttpError(429, "Rate limit reached"), True, "HTTP 429"),
        (HttpError(503, "Loading model"), True, "Loading model"),
        (HttpError(400, "Bad sample", code="json_validate_failed"), True, "Bad sample"),
        (Raw(f"<html>Bad Gateway{' <br>' * 5000}", "text/html", 502), True, "Bad Gateway"),
        (Raw('{"error": {"message": "Overloaded", "code": 529}}'), True, "Overloaded"),
        (Raw('data: {"error": "out of memory"}\n\n', "text/event-stream"), True, "out of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_failure_is_one_call_and_one_short_message(serve, sent, transient, named):
    server = serve(verdict=sent)
    error = await failure(model_on(server), request(schema=VERDICT))
    assert named in str(error)
    assert len(str(error)) < 500
    assert (error.transient, len(server.requests)) == (transient, 1)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"Retry-After": "soon"}, None),
        ({}, None),
    ],
)
async def test_the_wait_that_the_server_asks_for_is_passed_on(serve, headers, seconds):
    error = await failure(model_on(serve(answer=HttpError(429, headers=headers))))
    assert error.retry_after == seconds


def geminis_429(*details):
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": list(details)}
    error["message"] = (
        "You exceeded your current quota, please check your plan and billing details."
    )
    return Raw(json.dumps([{"error": error}]), status=429)


@pytest.mark.parametrize(
    ("sent", "seconds"),
    [
        (
            geminis_429({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}),
            34,
        ),
        (
            HttpError(429, "Limit 30000, Used 29937, Requested 385. Please try again in 644ms."),
            0.644,
        ),
        (HttpError(429, "Rate limit reached. Please try again in 1m2.5s. Need more?"), 62.5),
        (HttpError(429, "Over the token rate limit. Please retry after 20 seconds."), 20),
    ],
)
async def test_a_wait_may_be_given_in_the_body(serve, sent, seconds):
    error = await failure(model_on(serve(answer=sent)))
    assert (error.transient, error.retry_after) == (True, pytest.approx(seconds))


@streamed_or_not
@pytest.mark.parametrize(
    "reason", ["abort", "error", "repetition", "insufficient_system_resource", "one_day"]
)
async def test_a_reply_is_whole_only_for_a_reason_known_to_mean_so(serve, on_text, reason):
    error = await failure(
        model_on(serve(answer=Reply("It is in Ly", finish=reason))), None, on_text
    )
    assert (error.transient, reason in str(error)) == (True, True)
    assert error.reply.output_tokens == 3


async def test_a_wait_may_be_given_as_a_date(serve):
    headers = {"Retry-After": formatdate(time.time() + 600, usegmt=True)}
    error = await failure(model_on(serve(answer=HttpError(503, headers=headers))))
    assert 500 < error.retry_after <= 600


@streamed_or_not
@pytest.mark.parametrize("cut", ["drop", "end"])
async def test_a_reply_that_is_cut_short_is_not_taken_for_a_whole_one(serve, on_text, cut):
    error = await failure(model_on(serve(answer=Reply(LONG, cut=cut))), on_text=on_text)
    assert "broke off" in str(error)
    assert error.transient


@streamed_or_not
@pytest.mark.parametrize("sent", [Silence(), Reply(LONG, cut="stall")])
async def test_silence_times_out(serve, on_text, sent):
    error = await failure(model_on(serve(answer=sent), timeout_s=0.1), on_text=on_text)
    assert "PLANFOLD_MODEL_TIMEOUT" in str(error)
    assert error.transient


async def test_a_stream_may_outlast_the_time_out_while_pieces_come(serve):
    server = serve(answer=Reply(LONG, piece_size=3, piece_delay=0.03))
    reply = await model_on(server, timeout_s=1.5).complete(request(), len)
    assert reply.message.content == LONG


async def test_a_server_that_is_not_running_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        error = await failure(open_model("m", ModelOptions(base_url=url)))
    assert f"{url} cannot be reached" in str(error)
    assert "OPENAI_BASE_URL" in str(error)


@pytest.mark.parametrize(
    "error",
    [
        {"message": "This model's maximum context length is 4096 tokens. You sent 5210 tokens."},
        {"message": "prompt is too long: 5210 tokens > 4096 maximum"},
        {"message": "the request exceeds the available context size", "n_ctx": 4096},
        {"message": "request (5210 tokens) exceeds the available context size (4096 tokens)"},
        {"message": "The input token count (5210) exceeds the maximum of tokens allowed (4096)."},
        {"message": "The prompt (length 5210) is longer than the maximum model length of 4096."},
        "Trying to keep 5210 tokens, but the model is loaded with context length of only 4096",
    ],
)
async def test_an_overflow_names_the_window_and_costs_no_feature(serve, error):
    server = serve(verdict=Raw(json.dumps({"error": error}), status=400))
    found = await failure(model_on(server), request(schema=VERDICT))
    assert "context window of 4096 tokens" in str(found)
    assert (found.code, len(server.requests)) == ("context_window", 1)
