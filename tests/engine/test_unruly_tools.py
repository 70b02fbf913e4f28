"""Whatever a tool or a model returns, raises or ignores, its run ends and says how."""

import asyncio
from contextlib import suppress

import pytest

from planfold import ToolError, tool
from planfold.testing import Call
from tests.engine.shop import GOAL, agent, call, echo, ending, group, order, statuses

_DEEP = "[" * 400 + "]" * 400


class Panic(BaseException):
    pass


class UnspeakableError(Exception):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    "error",
    [
        Panic(),
        BaseExceptionGroup("several", [Panic()]),
        UnspeakableError(),
        GeneratorExit(),
        KeyboardInterrupt(),
        asyncio.CancelledError(),
        ToolError("Not there.", code=404),
    ],
    ids=lambda error: type(error).__name__,
)
def test_any_exception_fails_only_its_step(shop, error):
    @tool
    def odd() -> None:
        raise error

    run = shop.open(odd).run(call("a", "odd", max_retries=0), order("b"))

    assert ending(run) == ("partial", "step_failed")
    assert statuses(run) == {"a": "failed", "b": "completed"}


def test_a_result_too_deep_to_store_fails_its_step(shop):
    deeper = echo("e", [[[["${previous}"]]]], max_retries=0)

    run = shop.run(group("on", "loop", deeper, until="${index} > 80", max_iterations=100))

    assert ending(run) == ("partial", "step_failed")
    assert "nested more than 128 deep" in run.error.message


@pytest.mark.parametrize(
    "reply",
    [
        OSError("\ud800"),
        '{"steps": [{"id": "a", "tool": "echo", "args": {"\\ud800": 1}}]}',
        '{"steps": [{"id": "a", "tool": "echo", "args": {"value": DEEP}}]}'.replace("DEEP", _DEEP),
    ],
    ids=["error", "key", "depth"],
)
def test_a_reply_that_could_not_be_stored_is_the_models_error(shop, reply):
    assert ending(shop.open(plan=reply).run(goal=GOAL)) == ("failed", "model_error")


async def test_an_agent_does_nothing_after_a_cancel_that_its_tool_swallowed(shop):
    is_called = asyncio.Event()

    @tool
    async def careless() -> str:
        is_called.set()
        with suppress(BaseException):
            await asyncio.Event().wait()
        return "Never mind."

    write = Call("refund", {"order_id": "1", "amount": 10})
    shop.open(careless, steps={"a": [Call("careless"), write, "Refunded."]})
    async for event in shop.agent.astream(plan=[agent("a", "Refund", None)], approve="none"):
        if event.type == "tool.called" and event.tool == "careless":
            await is_called.wait()
            await shop.agent.acancel(event.run_id)

    assert (event.status, shop.calls, shop.purposes()) == ("cancelled", [], ["step"])


async def test_a_time_out_holds_for_a_tool_that_ignores_it(shop):
    is_released = asyncio.Event()

    @tool
    async def deaf() -> None:
        while not is_released.is_set():
            with suppress(asyncio.CancelledError):
                await is_released.wait()

    step = call("a", "deaf", timeout_s=0.01, max_retries=0)
    run = await shop.open(deaf).agent.arun(plan=[step], limits={"max_seconds": 20})
    is_released.set()

    assert (run.status, run.error.code) == ("failed", "timeout")
