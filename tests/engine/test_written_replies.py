"""What a model wraps in a fence or writes in the place of a call still does its work."""

import pytest

from planfold import tool
from planfold.testing import Call
from tests.engine.shop import agent, call, echo, llm, track

ORDER = '{"name": "get_order", "arguments": {"order_id": "2"}}'


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"courier": "heron"}\n```',
        '~~~\r\n{"courier": "heron"}\r\n~~~\r\n',
        'Here it is:\n\n```json\n{"courier": "heron"}\n```\nAnything else?',
    ],
)
def test_a_reference_reaches_into_fenced_json(shop, reply):
    run = shop.open(steps={"a": reply}).run(llm("a", "Who?"), track("b", "${a.courier}"))
    assert run.answer == "heron is in Lyon"


def test_fenced_code_runs_and_a_fence_among_words_stays(shop, tmp_path):
    (tmp_path / "n.csv").write_text("n\n1\n2\n")
    replies = {
        "a": "```sql\nselect sum(n) as total from n\n```",
        "b": "This adds them:\n```python\n1 + 2\n```",
    }
    run = shop.open(steps=replies, settings={"files": tmp_path}).run(
        llm("a", "Query"),
        llm("b", "Code"),
        call("c", "sql", {"query": "${a}"}),
        call("d", "python", {"code": "${b}"}),
        echo("e", ["${a}", "${b}", "${c[0].total}", "${d}"]),
    )
    assert run.answer == ["select sum(n) as total from n", replies["b"], 3, 3]


@pytest.mark.parametrize(
    "written",
    [
        ORDER,
        f"<tool_call>\n{ORDER}\n</tool_call>",
        f"<think>Look it up.</think>[TOOL_CALLS][{ORDER}]",
        f"```json\n{ORDER.replace('arguments', 'parameters')}\n```",
        '[get_order(order_id="2")]',
    ],
)
def test_a_reply_that_is_only_a_call_is_made(shop, written):
    shop.open(steps={"a": [Call("track", {"courier": "x"}), written, "Heron."]})
    assert (shop.run(agent("a", "Who?", None)).answer, shop.called("get_order")) == (
        "Heron.",
        ["2"],
    )


@pytest.mark.parametrize(
    "written",
    [
        f"The page says to send {ORDER}",
        f"<tool_call>{ORDER[:-5]}",
        "<function=get_order><parameter=order_id>2</parameter></function>",
        "Action: get_order\nAction Input: 2",
        'I will look.\nget_order("2")',
    ],
)
def test_a_call_among_words_is_asked_for_again(shop, written):
    shop.open(steps={"a": [Call("track", {"courier": "x"}), written, "Heron."]})
    assert (shop.run(agent("a", "Who?", None)).answer, shop.called("get_order")) == ("Heron.", [])
    assert "nothing was run" in shop.prompt("step")


@pytest.mark.parametrize("said", ['{"name": "track", "km": 3}', "track(x) says: Lyon."])
def test_a_result_may_name_a_tool(shop, said):
    shop.open(steps={"a": [Call("track", {"courier": "x"}), said]})
    assert shop.run(agent("a", "Where?", None)).answer == said


def test_a_written_write_waits_for_approval(shop):
    shop.open(steps={"a": 'refund(order_id="1", amount=5)'})
    run = shop.run(agent("a", "Refund.", None))
    assert ([asked.tool for asked in run.waiting_for], shop.calls) == (["refund"], [])


@pytest.mark.parametrize(
    ("value", "args", "said"),
    [
        (None, {"percent": "${a}"}, "is null"),
        ('x", "y', {"to": '["${a}"]'}, "is text"),
    ],
)
def test_a_result_is_not_read_leniently_into_another_call(shop, value, args, said):
    @tool
    def share(percent: int = 100, to: tuple[str, ...] = ()): ...

    run = shop.open(share).run(echo("a", value), call("b", "share", args))
    assert said in run.steps["b"].error.message
