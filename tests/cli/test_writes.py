"""What the terminal says of a run's writes, and of a run that hands its goal back."""

import json
import re
from pathlib import Path

import pytest

from tests.support.cli import at_terminal, planfold
from tests.support.model_server import ModelServer
from tests.support.refunds import REPEATING, STANDING_IN, TOOLS, each_of, handing_back, paid
from tests.support.service import model_variables, serving
from tests.support.shop import call, plan

RUN = ("run", "--plan", "plan.json")


def write_plan(steps):
    Path("plan.json").write_text(json.dumps(steps))


def id_in(text):
    return re.search(r"run_\w+", text)[0]


def table_in(text):
    """Its lines, without the padding."""
    table = text[text.rindex("Writes: ") :].replace("\r", "").partition("\n\n")[0]
    return [" ".join(line.split()) for line in table.splitlines()]


def test_a_service_s_run_lists_its_writes_while_it_waits_and_once_it_is_cancelled():
    second = call("b", "repay", order=2, why="\x1b[2J") | {"depends_on": ["a"]}
    write_plan(plan(call("a", "repay", order=1, amount=50), second))
    edit = ("--decision", "edit", "--value", '{"order": 1, "amount": 30}')

    with serving(tools=[TOOLS]) as http:
        waiting = planfold(*RUN, "--url", http.url, "--json")
        run_id = json.loads(waiting.out)["id"]
        edited = planfold("runs", "resume", run_id, *edit, "--url", http.url).out
        cancelled = planfold("runs", "cancel", run_id, "--url", http.url).out

    assert table_in(waiting.err) == ["Writes: 1 pending", "pending a repay(order=1, amount=50)"]
    assert table_in(edited) == [
        "Writes: 1 made, 1 pending",
        'made a repay(order=1, amount=30) → "Repaid 30."',
        "edited: amount was 50",
        'pending b repay(order=2, why="\\u001b[2J")',
    ]
    assert table_in(cancelled)[0] == "Writes: 1 made, 1 withdrawn"


def test_a_long_table_leaves_out_only_writes_that_were_made():
    write_plan(each_of(range(150)))

    out = planfold(*RUN, "--tools", TOOLS, "--approve", "none").out

    heading, *rows, more = table_in(out)
    assert (heading, len(rows)) == ("Writes: 149 made, 1 failed", 21)
    assert rows[-1] == "failed each[123].pay repay(order=123) → The card has expired."
    assert more.startswith("and 129 more made")
    assert len(table_in(planfold("runs", "show", id_in(out)).out)) == 151


@pytest.mark.parametrize(
    "decision", [["approve"], ["edit", "--value", '{"order": 1, "why": "lost"}']]
)
def test_a_write_that_may_repeat_another_is_approved_only_by_name(decision):
    with ModelServer(**REPEATING) as model:

        def command(*arguments):
            return planfold(*arguments, "--tools", TOOLS, **model_variables(model))

        code, out, _ = command("run", "Repay order 1.", "--approve", "none")
        assert (code, paid()) == (1, ["1 5"])
        assert 'It may repeat this write:\n    made  pay  repay(order=1) → "Repaid 5."' in out
        resume = ("runs", "resume", id_in(out), "--decision", *decision)

        refused = command(*resume)
        assert (refused.code, paid()) == (2, ["1 5"])
        request = re.search(r"add --request (\S+)\.", refused.err)[1]
        assert (command(*resume, "--request", request).code, paid()) == (0, ["1 5", "1 5"])


def test_a_person_sees_what_a_write_stands_in_for_and_then_the_table():
    with (
        ModelServer(**STANDING_IN) as model,
        at_terminal("run", "Repay.", "--tools", TOOLS, **model_variables(model)) as terminal,
    ):
        terminal.answer("[f] send back with feedback: ", "y")
        asked = terminal.answer("[f] send back with feedback: ", "y")
        ended = terminal.expect("completed: ")

    assert "take the place of this write:\r\n    failed  pay  repay(order=123) → The card" in asked
    assert table_in(ended) == [
        "Writes: 1 failed, 1 made",
        "failed pay repay(order=123) → The card has expired.",
        'made pay voucher(order=123) → "Given."',
    ]


@pytest.mark.parametrize("reason", ["declined", "needs_input"])
def test_a_run_that_hands_its_goal_back_is_called_that_and_not_failed(reason):
    with ModelServer(**handing_back(reason)) as model:
        code, out, _ = planfold("run", "Repay.", "--tools", TOOLS, **model_variables(model))
    shown = planfold("runs", "show", id_in(out)).out

    assert code == 1
    assert f"clerk {reason}: Not without" in out
    assert f"\n{reason}: 2 model calls" in out
    assert f"clerk  {reason}  " in shown
    assert f"  {reason}  Repay." in planfold("runs", "list").out
    assert not re.search("failed|partial|Writes", out + shown)


def test_the_live_view_does_not_mark_a_step_that_declined_as_failed():
    with (
        ModelServer(**handing_back("declined")) as model,
        at_terminal("run", "Repay.", "--tools", TOOLS, **model_variables(model)) as terminal,
    ):
        shown = terminal.expect("declined: 2 model calls")

    assert "↩ clerk" in shown
    assert "✗" not in shown
