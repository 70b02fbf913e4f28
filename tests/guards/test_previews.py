"""`approve: preview`: one request shows every write, and is checked before any is made."""

import copy
from itertools import count

import pytest

from planfold import PlanfoldError, ToolError, tool
from planfold.testing import Call
from tests.engine.shop import (
    agent,
    ask,
    call,
    condition,
    each,
    echo,
    ending,
    group,
    llm,
    order,
    plan,
    refund,
    subtask,
)
from tests.engine.test_stages import reply, stage

P = {"approve": "preview"}
ROWS = [{"id": name, "due": 10 * place} for place, name in enumerate("abc", 1)]
REFUND_ALL = [
    call("list", "overdue"),
    each("all", "${list}", refund("r", "${item.due}", "${item.id}")),
]


@pytest.fixture
def rows(shop):
    """What `overdue` and `due_of` read. Each result also has a field that always changes."""
    rows, ticks = copy.deepcopy(ROWS), count()

    @tool
    async def overdue() -> list:
        shop.calls.append(("overdue",))
        return [{**row, "read": next(ticks)} for row in rows]

    @tool
    async def due_of(name: str) -> dict:
        shop.calls.append(("due_of", name))
        for row in rows:
            if row["id"] == name:
                return {**row, "read": next(ticks)}
        raise ToolError(f"There is no {name}.")

    shop.tools = overdue, due_of
    shop.open(*shop.tools)
    return rows


def shown(run):
    [asked] = run.waiting_for
    assert (run.status, asked.kind) == ("waiting", "preview")
    return [(write.args["order_id"], write.args["amount"]) for write in asked.writes]


def changes(run):
    return [(c.step_id, c.before, c.after) for c in run.waiting_for[0].changed]


def outcomes(run):
    return [write.outcome for write in run.writes]


def test_a_long_loop_takes_one_decision_and_makes_just_what_was_shown(shop, rows):
    rows[:] = [{"id": f"o{n}", "due": n + 1} for n in range(150)]
    run = shop.run(*REFUND_ALL, **P)
    listed = shown(run)
    assert (len(listed), shop.called("refund"), {*outcomes(run)}) == (150, [], {"pending"})

    run = shop.decide(run, "approve")

    assert (run.status, outcomes(run)) == ("completed", ["made"] * 150)
    assert shop.called("refund") == listed and len(shop.called("overdue")) == 2


def test_writes_that_only_wait_their_turn_are_listed_and_keep_their_order(shop):
    steps = [
        order("o"),
        group("seq", "sequence", refund("a", 1), refund("b", "${o.total}")),
        each("loop", [3, 4], refund("c", "${item}"), refund("d", 5, "${item}", depends_on=["c"]))
        | {"depends_on": ["seq"]},
        condition("if", "${o.total} > 1", [refund("e", 6)], [refund("f", 7)], depends_on=["loop"]),
        refund("needs_result", 8, "${e}"),
        refund("never", 9, depends_on=["f"]),
    ]
    run = shop.run(*steps, **P)
    assert sorted(amount for _, amount in shown(run)) == [1, 3, 4, 5, 5, 6, 120]

    run = shop.decide(run, "approve")

    assert shown(run) == [("refunded 6", 8)]
    assert [amount for _, amount in shop.called("refund")] == [1, 120, 3, 4, 5, 5, 6]
    assert shop.decide(run, "approve").status == "completed"


def test_single_writes_are_edited_and_struck_and_bad_edits_leave_it_open(shop, rows):
    run = shop.run(*REFUND_ALL, refund("after", 1, depends_on=["all"]), **P)
    for bad in (None, {"all[9].r": None}, {"all[0].r": 5}, {"all[0].r": {"amount": "much"}}):
        with pytest.raises(PlanfoldError, match=r"all\[\d\].r|needs a `value`"):
            shop.decide(run, "edit", bad)

    run = shop.decide(run, "edit", {"all[0].r": None, "all[1].r": {"order_id": "b", "amount": 7}})

    assert ending(run) == ("partial", "rejected")
    assert shop.called("refund") == [("b", 7), ("c", 30)]
    assert outcomes(run) == ["rejected", "made", "made", "failed"]
    assert run.writes[1].proposed_args == {"order_id": "b", "amount": 20}


def test_a_write_behind_one_that_will_be_denied_is_not_listed(shop):
    shop.open(
        settings={"rules": [{"tool": "refund", "when": "${args.amount} > 5", "then": "deny"}]}
    )
    steps = refund("a", 1), refund("b", 9, depends_on=["a"]), refund("c", 2, depends_on=["b"])

    assert shown(shop.run(*steps, **P)) == [("1", 1)]


@pytest.mark.parametrize("after", [[], ["a"]])
def test_a_preview_says_so_if_the_limits_will_cut_the_run_short(shop, after):
    def question(most):
        steps = refund("a", 9), each("l", [1, 2, 3], refund("r", "${item}"), depends_on=after)
        return shop.run(*steps, limits={"max_steps": most}, **P).waiting_for[0].question

    assert "limits will end it" in question(3) and question(5) == "Make these 4 writes?"


def test_rejecting_makes_none(shop):
    later = each("loop", [2, 3], refund("b", "${item}"), depends_on=["a"])

    run = shop.decide(shop.run(refund("a"), later, **P), "reject", "No")

    assert (run.stop_reason, outcomes(run), shop.calls) == ("rejected", ["rejected"] * 3, [])


def test_sending_it_back_withdraws_all_and_the_new_plan_is_previewed(shop):
    later = each("loop", [2, 3], refund("b", "${item}"), depends_on=["a"])
    shop.open(plan=plan(refund("a"), later), replan=plan(refund("c", 4)))

    run = shop.decide(shop.run(goal="Pay", **P), "revise", "Just four")

    assert shown(run) == [("1", 4)] and "On the preview: Just four" in shop.prompt("replan")
    run = shop.decide(run, "approve")
    assert (run.status, outcomes(run)) == ("completed", ["withdrawn"] * 3 + ["made"])


def test_a_stale_preview_writes_nothing_and_keeps_edits_of_writes_that_only_moved(shop, rows):
    run = shop.run(*REFUND_ALL, **P)
    rows[:] = [rows[1], rows[2], {"id": "d", "due": 40}, {"id": "a", "due": 11}]

    run = shop.decide(run, "edit", {"all[1].r": None, "all[2].r": {"order_id": "c", "amount": 3}})

    assert not shop.called("refund") and shown(run) == [("c", 3), ("d", 40), ("a", 11)]
    assert changes(run) == [
        ("all[2].r", None, {"order_id": "d", "amount": 40}),
        ("all[3].r", None, {"order_id": "a", "amount": 11}),
        ("all[0].r", {"order_id": "a", "amount": 10}, None),
    ]
    run = shop.decide(run, "approve")
    assert shop.called("refund") == [("c", 3), ("d", 40), ("a", 11)]
    assert outcomes(run) == ["rejected", "made", "made", "made"]


def test_a_change_is_followed_through_reads_loops_and_arithmetic(shop, rows):
    steps = [
        each("dues", ["a", "b"], call("one", "due_of", {"name": "${item}"})),
        call("sum", "calculate", {"expression": "${sum(dues[].due)} * 2"}),
        order("unrelated"),
        refund("r", "${sum}", depends_on=["unrelated"]),
    ]
    run = shop.run(*steps, **P)
    rows[0]["due"] = 15

    run = shop.decide(run, "approve")

    assert changes(run) == [("r", {"order_id": "1", "amount": 60}, {"order_id": "1", "amount": 70})]
    assert shop.decide(run, "approve").status == "completed"
    assert (shop.called("refund"), shop.called("get_order")) == ([("1", 70)], ["1"])


@pytest.mark.parametrize(("due", "listed"), [(9, [("1", 1)]), (0, [])])
def test_a_condition_whose_value_changed_is_shown(shop, rows, due, listed):
    test = condition("if", "${a.due} > 0", [refund("r", 1)], [echo("other", 1)])
    run = shop.run(call("a", "due_of", {"name": "a"}), test, **P)
    rows[0]["due"] = due

    run = shop.decide(run, "approve")

    assert ("if", 10, due) in changes(run) and shown(run) == listed and not shop.called("refund")
    assert (shop.decide(run, "approve").status, shop.called("refund")) == ("completed", listed)


def test_what_follows_the_other_branch_runs_once_a_condition_has_turned(shop, rows):
    steps = [
        call("a", "due_of", {"name": "a"}),
        condition("if", "${a.due} > 0", [refund("full", 1)], [refund("token", 2)]),
        group("then", "sequence", echo("seen", 0), echo("told", "${token}")),
        refund("last", 3, depends_on=["told"]),
    ]
    run = shop.run(*steps, **P)
    rows[0]["due"] = 0

    run = shop.decide(run, "approve")
    assert shown(run) == [("1", 2), ("1", 3)]
    run = shop.decide(run, "approve")

    assert (run.status, shop.called("refund")) == ("completed", [("1", 2), ("1", 3)])
    assert shop.called("echo") == [0, "refunded 2"]


def test_a_read_that_now_fails_makes_no_write(shop, rows):
    run = shop.run(call("a", "due_of", {"name": "a"}), refund("r", "${a.due}"), refund("s"), **P)
    rows.clear()

    run = shop.decide(run, "approve")

    assert changes(run) == [("r", {"order_id": "1", "amount": 10}, None)]
    assert not shop.called("refund")


def test_a_models_words_and_the_clock_stay_unless_their_input_changed(shop, rows):
    steps = [
        call("a", "due_of", {"name": "a"}),
        call("t", "now"),
        llm("w", "Word ${a.due}"),
        refund("r", 1, "${w} ${t.datetime}"),
    ]
    shop.open(*shop.tools, steps={"w": ["First", "Second", "Third"]})
    run = shop.run(*steps, **P)
    rows[0]["due"] = 11

    run = shop.decide(run, "approve")

    assert shown(run)[0][0].startswith("Second")
    assert shop.decide(run, "approve").status == "completed" and len(shop.model.calls) == 2


def test_a_read_that_a_write_of_the_run_has_used_is_not_made_again(shop, rows):
    steps = [
        call("a", "due_of", {"name": "a"}),
        refund("r", "${a.due}"),
        refund("s", "${a.due}", "${r}"),
    ]
    run = shop.decide(shop.run(*steps, **P), "approve")
    rows[0]["due"] = 0

    run = shop.decide(run, "approve")

    assert shop.called("refund") == [("1", 10), ("refunded 10", 10)]


def test_a_repaired_read_and_one_of_an_earlier_turn_are_checked(shop, rows):
    wrong, mended = (call("b", "due_of", {"name": name}) for name in ("B", "b"))
    shop.open(
        *shop.tools,
        plan=plan(wrong, refund("r", "${a.due}"), refund("s", "${b.due}", "2")),
        repair=plan(mended),
    )
    shop.run(call("a", "due_of", {"name": "a"}), thread_id="t")
    run = shop.run(goal="Pay", thread_id="t", **P)
    rows[0]["due"], rows[1]["due"] = 11, 21

    run = shop.decide(run, "approve")

    assert sorted(shown(run)) == [("1", 11), ("2", 21)]
    assert shop.decide(run, "approve").status == "completed"
    assert shop.purposes() == ["plan", "repair", "answer"]


def test_stages_agents_and_subtasks_are_previewed_together(shop, rows):
    paying = Call("refund", {"order_id": "2", "amount": 2})
    writing = stage(
        refund("r", "${a.due}"), agent("clerk", "Pay", ["refund"]), subtask("sub", "Pay")
    )
    shop.open(
        *shop.tools,
        plan=[
            stage(call("a", "due_of", {"name": "a"})),
            writing,
            plan(refund("x", 2, "2")),
            reply("Paid."),
        ],
        steps={"clerk": [paying, "Paid."], "sub": "Paid."},
    )
    run = shop.run(goal="Pay", **P)
    [asked] = run.waiting_for
    assert sorted(shown(run)) == [("1", 10), ("2", 2), ("2", 2)]
    assert sum(bool(write.repeats) for write in asked.writes) == 1

    run = shop.decide(run, "approve")

    assert (run.answer, len(shop.called("refund")), len(shop.called("due_of"))) == ("Paid.", 3, 2)


def test_a_question_is_answered_before_the_preview_and_a_failure_is_previewed_again(shop):
    steps = plan(refund("a", 1), ask("q", "How much?"), refund("b", "${q}"))
    shop.open(plan=steps, repair=plan(refund("a", 3)))
    shop.faults["refund"] = [ToolError("Too little.")]
    run = shop.decide(shop.run(goal="Pay", **P), "answer", 2)
    assert shown(run) == [("1", 1), ("1", 2)]

    run = shop.decide(run, "approve")

    assert shown(run) == [("1", 3)]
    assert outcomes(shop.decide(run, "approve")) == ["failed", "made", "made"]


def test_a_summary_stands_beside_the_arguments_and_its_failure_hides_nothing(shop):
    def say(name, cents):
        return f"Pay {name} {100 / cents:.2f}"

    @tool(writes=True, describe=say)
    def pay(name: str, cents: int = 50, note: str = "") -> None: ...

    steps = call("a", "pay", {"name": "Ann"}), call("b", "pay", {"name": "Bo", "cents": 0})
    shop.open(pay)

    listed = shop.run(*steps, **P).waiting_for[0].writes
    asked = shop.run(steps[0]).waiting_for[0]

    assert {write.step_id: write.summary for write in listed} == {"a": "Pay Ann 2.00", "b": None}
    assert (asked.summary, asked.args) == ("Pay Ann 2.00", {"name": "Ann"})
    with pytest.raises(PlanfoldError, match=r"takes nme.*Did you mean name"):
        tool(pay.function, writes=True, describe=lambda nme: nme)


def test_items_that_wait_for_a_person_do_not_keep_the_others_from_starting(shop):
    body = condition("if", "${item} < 90", [refund("r", "${item}")], [echo("e", "${item}")])

    run = shop.run(each("all", list(range(100)), body))

    assert (len(run.waiting_for), len(shop.called("echo"))) == (90, 10)
