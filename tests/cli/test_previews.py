"""Previews, rules and untrusted values at the terminal."""

import json
import re
from pathlib import Path

import pytest

from tests.cli.test_chat import chat
from tests.cli.test_writes import id_in, write_plan
from tests.engine.shop import call, plan, refund
from tests.support.cli import at_terminal, planfold
from tests.support.model_server import ModelServer
from tests.support.overdue import REFUND_ALL, TOOLS, amounts, owe
from tests.support.service import model_variables, serving

PREVIEW = ("run", "--plan", "plan.json", "--approve", "preview")
FROM_MAIL = [call("m", "read_mail"), refund("x", 0.1, "${m.order}")]
MENU = "[e] edit some: "


def rows_in(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_waiting_run_prints_its_table_and_a_changed_one_is_approved_only_by_name():
    write_plan(plan(*REFUND_ALL, *FROM_MAIL))
    owe(10, 20.2)
    with serving(tools=[TOOLS]) as http:
        out = planfold(*PREVIEW, "--url", http.url).out
        resume = ("runs", "resume", id_in(out), "--decision", "approve", "--url", http.url)
        owe(10, 25)
        changed, refused = planfold(*resume).out, planfold(*resume)
        assert (refused.code, amounts()) == (2, [])
        done = planfold(*resume, "--request", re.search(r"--request (\S+)\.", refused.err)[1])

    table = [re.sub(r"^\d ", "", row) for row in rows_in(out[out.rindex("Make these 3") :])]
    assert table[1:3] == ["refund: 3 writes", "# step order_id amount"]
    assert 'all[1].r "o2" 20.2 Pay 20.20 back on o2' in table and "total 30.3" in table
    assert f'order_id = !"9\\u001b[2J {"and so on " * 5}"' in table and "\x1b" not in out
    assert "[1] Text that outsiders wrote may have chosen `order_id`." in table
    assert 'all[0].r held: refund(order_id="o1", amount=10)' in out and "pending" not in out
    assert "all[1].r: amount 20.2 → 25" in changed and "preview: checking it" in changed
    assert (done.code, sorted(amounts())) == (0, [0.1, 10, 25])


def test_rows_are_struck_and_edited_and_a_refused_edit_loses_none():
    write_plan(plan(*REFUND_ALL))
    owe(1, 2, 3, 4, 5)
    with at_terminal(*PREVIEW, "--tools", TOOLS) as terminal:
        assert "held for the preview" in terminal.answer(MENU, "s 6")
        assert "from 1 to 5" in terminal.answer(MENU, "s")
        terminal.answer("5-7: ", "1, 3 - 4")
        assert "total 7" in rows_in(terminal.answer(MENU, "e 2"))
        terminal.answer('["o2"]: ', "")
        terminal.answer("[2]: ", "lots")
        terminal.answer(MENU, "y")
        refused = terminal.answer(MENU, "edit 2")
        terminal.answer('["o2"]: ', "")
        terminal.answer('["lots"]: ', "2.5")
        edited = rows_in(terminal.answer(MENU, "y"))
        ended = terminal.expect("(rejected)")

    assert "all[1].r: " in refused and "2 writes, and 3 struck" in refused
    assert '2 all[1].r "o2" 2.5 (edited: amount 2 → 2.5)' in edited and "total 7.5" in edited
    assert "preview: it holds" in ended and amounts() == [2.5, 5]


@pytest.mark.parametrize(
    ("lines", "paid"), [(b"strike 2\nyes", [1]), (b"Edit the second\nyes", [7]), (b"no", [])]
)
def test_a_chat_strikes_rows_or_sends_the_preview_back(lines, paid):
    owe(1, 2)
    script = {"plan": [plan(*REFUND_ALL), plan(refund("r7", 7))], "answer": "Done."}
    with ModelServer(**script) as model:
        err = chat(model, b"Pay\n" + lines, "--tools", TOOLS, "--approve", "preview").err

    assert "total 3" in rows_in(err) and amounts() == paid


def test_a_request_shows_its_notes_and_a_piped_yes_does_not_vouch_for_them():
    rules = json.dumps([{"tool": "refund", "then": "ask", "reason": "Look twice."}])
    with ModelServer(plan=plan(*FROM_MAIL)) as model, pytest.MonkeyPatch.context() as patched:
        patched.setenv("PLANFOLD_RULES", rules)
        out = planfold("run", "Pay", "--tools", TOOLS, **model_variables(model)).out
        err = chat(model, b"Pay\nyes\n", "--tools", TOOLS).err

    assert {"Untrusted: order_id", "Rule: Look twice."} <= {*rows_in(out)}
    assert "In short: Pay 0.10 back on 9\\u001b[2J and" in out
    assert "Piped input cannot decide" in err and amounts() == []


def test_validate_shows_the_flows_and_tools_their_source():
    Path("plan.json").write_text(json.dumps(plan(*FROM_MAIL)))

    assert "\n  x: order_id, from m\n" in planfold("validate", "plan.json", "--tools", TOOLS).out
    assert "read_mail() read, untrusted" in " ".join(
        planfold("tools", "--tools", TOOLS).out.split()
    )
