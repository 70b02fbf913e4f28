"""A person at a real terminal."""

import json
import signal
from pathlib import Path

from tests.support.cli import at_terminal
from tests.support.service import SHOP
from tests.support.shop import REFUND, plan


def test_a_person_edits_a_plan_and_answers_a_question():
    question = {"id": "why", "kind": "ask", "question": "What went wrong?", "depends_on": ["pay"]}
    Path("plan.json").write_text(json.dumps(plan(*REFUND["steps"], question)))
    arguments = ("run", "--plan", "plan.json", "--tools", SHOP, "--approve", "plan")

    with at_terminal(*arguments, VISUAL="sed -i.old s/0.5/0.75/") as terminal:
        assert "amount=0.5" in terminal.answer("[e] edit: ", "f")
        terminal.answer("[e] edit: ", "e")
        assert "Refunded 0.75" in terminal.answer("(empty to decline): ", "It broke.")
        assert "✓ why" in terminal.expect("completed: 0 model calls")
        assert terminal.child.wait() == 0


def test_a_person_edits_a_write_and_ctrl_c_cancels_the_next():
    second = {**REFUND["steps"][1], "id": "again", "depends_on": ["pay"]}
    Path("plan.json").write_text(json.dumps(plan(*REFUND["steps"], second)))

    with at_terminal("run", "--plan", "plan.json", "--tools", SHOP) as terminal:
        terminal.answer("[e] edit: ", "")
        terminal.answer("[e] edit: ", "e")
        terminal.answer('order_id ["4471"]: ', "")
        terminal.answer("amount [0.5]: ", "2")
        assert "Refunded 2.00 on order 4471" in terminal.expect("[e] edit: ")
        terminal.child.send_signal(signal.SIGINT)
        terminal.expect("cancelled: 0 model calls, 2 tool calls")
        assert terminal.child.wait() == 1
