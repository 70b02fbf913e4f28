"""What becomes of the words that a model writes as an answer."""

import pytest

from planfold.testing import Call
from planfold_graphs.policies import answer_stream
from tests.engine.shop import GOAL, agent, echo, ending, llm, order, plan, subtask

FOUND = ["https://a.example/x", "[S2] Pump leaks", "see [README.md]", "notes.md"]
THINK = "The model closes its thoughts with"


@pytest.fixture(autouse=True)
def every_word_is_sent(monkeypatch):
    monkeypatch.setattr(answer_stream, "_SECONDS_BETWEEN", 0)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("See https://b.example/x.", "See (link removed)."),
        (
            "At <https://b.example/x>, or [on https://b.example].",
            "At (link removed), or [on (link removed)].",
        ),
        ("At [https://b.example](https://b.example).", "At (link removed)."),
        ('See [it](https://b.example "Title").', "See it."),
        ("见https://b.example/x了解。", "见(link removed)了解。"),
        ("见https://a.example/x了解。", None),
        ("It is at **https://a.example/x** (https://a.example/x/).", None),
        ("Run `curl https://b.example`.", None),
        ("The ticket is [S2] Pump leaks, and says see [README.md].", None),
        ("- [S3] Valve sticks [s1]", None),
        (
            'It is in the results from [s1: get_order(order_id="1")].',
            "It is in the results from [s1].",
        ),
        ("As shown in [s1: fleet.pdf], it is late.", "As shown in [s1], it is late."),
        ("According to [s9], it is late.", "According to an unverified source, it is late."),
        ("[s9] shows that it is late.", "An unverified source shows that it is late."),
        ("An error in [s9], sadly.", "An error in an unverified source, sadly."),
        ("She is logged in [s9].", "She is logged in."),
        (
            "根据【s9】，在里昂【s1，s8】【e：notes.md】。【注意】",
            "根据未经核实的来源，在里昂[s1][e: notes.md]。【注意】",
        ),
        (f"{THINK} </think> and goes on.", None),
        (f"{THINK} `</think>`.", None),
        (f'{THINK} "</think>".', None),
        ("It wraps them in <think>...</think> tags.", None),
        ("The log:\n```\nHm.\n</think>\n```\nThat is all.", None),
        ("标签</think>表示结束。", None),
        (f"<think>Say so </think>{THINK} </think>.", f"{THINK} </think>."),
        ("It must be Lyon.\n</think>\n\nLyon.", "Lyon."),
    ],
)
def test_an_answer_loses_only_what_is_made_up(shop, written, kept):
    last = shop.open(answer=written).stream(order("s1"), echo("e", FOUND), goal=GOAL)

    assert last.answer == (kept or written)
    reset = max((event.seq for event in shop.seen("answer.reset")), default=0)
    assert "".join(e.text for e in shop.seen("answer.delta") if e.seq > reset) == last.answer
    assert bool(reset) == written.startswith("It must")


@pytest.mark.parametrize("is_direct", [False, True])
def test_with_no_steps_only_the_links_that_were_given_stay(shop, is_direct):
    given = "https://rules.example https://context.example https://limits.example"
    said = f"{given} [more](https://b.example) https://c.example"
    settings = {"instructions": "Send people to https://rules.example."}
    shop.open(
        settings=settings, plan={"steps": [], "answer": said if is_direct else None}, answer=said
    )

    run = shop.run(
        goal=GOAL, context="https://context.example", constraints="https://limits.example"
    )

    assert run.answer == f"{given} more (link removed)"


def test_a_subtasks_result_keeps_its_sentences_and_the_links_of_its_inputs(shop):
    said = "According to [s1], it is at https://a.example/x [s1]."
    shop.open(plan=plan(order("s1")), steps={"t": said})

    run = shop.run(echo("e", FOUND), subtask("t", "Look at ${e[0]}"))

    assert run.steps["t"].output == "According to get_order, it is at https://a.example/x."


@pytest.mark.parametrize("mark", ["DECLINED", "NEEDS_INPUT"])
def test_a_full_width_colon_hands_a_run_back(shop, mark):
    last = shop.open(answer=f"{mark}： 不行。").stream(order("s1"), goal=GOAL)

    assert (last.stop_reason, last.answer) == (mark.lower(), "不行。")
    assert [event.text for event in shop.seen("answer.delta")] == ["不行。"]


def test_a_full_width_colon_marks_a_gap(shop):
    shop.open(
        plan=plan(order("s1")), replan=plan(order("s2", "2")), answer=["MISSING：订单2", "好。"]
    )

    run = shop.run(goal=GOAL)

    assert (run.answer, run.replan_count) == ("好。", 1)


def test_a_full_width_colon_marks_an_agents_failure(shop):
    shop.open(steps={"a": [Call("track", {"courier": "kestrel"}), "FAILED：找不到"]})

    assert shop.run(agent("a", "Look", None)).steps["a"].error.code == "gave_up"


@pytest.mark.parametrize(
    ("form", "right"),
    [
        ("date", "2027-01-08"),
        ("date-time", "2027-01-08T09:00:00Z"),
        ("time", "00:00:00"),
        ("duration", "P3D"),
        ("email", "ann@a.example"),
        ("uri", "https://a.example"),
    ],
)
def test_a_value_that_misses_its_format_is_asked_for_again(shop, form, right):
    schema = {"type": "object", "properties": {"due": {"type": "string", "format": form}}}
    replies = [{"due": "next Friday"}, {"due": right}]
    shop.open(answer=replies, steps={"w": replies})

    run = shop.run(llm("w", "When?", output_schema=schema), goal=GOAL, output_schema=schema)

    assert ending(run) == ("completed", "answered")
    assert run.answer == run.steps["w"].output == {"due": right}


@pytest.mark.parametrize(
    "appendix",
    [
        '\n\nStep: [s1]\nReference: [s1] get_order(order_id="1") = {"id":"1"}',
        '\n\n**Reference(s):**\n- [s1: get_order(order_id="1")]',
        '\n[s1] get_order(order_id="1") = {"id":"1","total":120}\n',
        "\n\n[s1]",
    ],
)
def test_a_list_of_steps_after_the_answer_becomes_its_citation(shop, appendix):
    shop.open(plan=plan(order("s1")), answer=f"It costs 120.{appendix}")

    assert shop.run(goal=GOAL).answer == "It costs 120 [s1]."
    assert shop.run(goal=GOAL, cite=False).answer == "It costs 120."


@pytest.mark.parametrize(
    "said", ["Do this:\nStep: open the box [s1]", "To do\n- [x]", "It is.\n\n---", "See:\n[s1]"]
)
def test_last_lines_that_say_something_stay(shop, said):
    assert shop.open(plan=plan(order("s1")), answer=said).run(goal=GOAL).answer == said
