import re

import pytest

from planfold import ToolError, tool
from planfold.testing import ScriptedModel
from tests.strategies.harness import prompts, purposes, ride, scored, step


@tool
def enter(room: str) -> str:
    """Look into a room."""
    if room == "locked":
        raise ToolError("It is locked.")
    return f"in {room}"


@tool(writes=True)
def burn(room: str) -> str:
    """Set a room on fire."""
    raise AssertionError("a search made a write")


def place(asked):
    """The answer that a prompt shows, or else the room in which its path ends."""
    shown = "".join(re.findall(r"<results>\n(.*?)</results>", asked.prompt, re.DOTALL))
    return (re.findall(r"(?:room=\"|Answer: )(\w+)", shown) or ["start"])[-1]


def moves(*rooms, answer=None):
    return {"thought": "", "steps": [step("enter", room=room) for room in rooms], "answer": answer}


def house(doors, scores):
    return ScriptedModel(
        actions=lambda asked: doors.get(place(asked), moves()),
        score=lambda asked: scored(scores[place(asked)]),
        reflection=lambda asked: f"Avoid {place(asked)}.",
        answer="It was not found.",
    )


# The best-looking door, `a`, leads only to wrong answers.
DOORS = {
    "start": moves("a", "b"),
    "a": moves("a1", "a2"),
    "a1": moves(answer="lead"),
    "a2": moves(answer="tin"),
    "b": moves("b1"),
    "b1": moves(answer="gold"),
}
SCORES = {"a": 8, "b": 4, "a1": 7, "a2": 6, "lead": 2, "tin": 1, "b1": 6, "gold": 9}


def expanded(done):
    names = {e.node_id: e.text for e in done.events("search.added")}
    chosen = [names[e.node_ids[0]] for e in done.events("search.selected") if not e.is_final]
    return [name.split('"')[1] if '"' in name else "start" for name in chosen]


async def test_statistics_match_a_tree_worked_out_on_paper():
    done = await ride("lats", house(DOORS, SCORES), [enter])

    # After the first rollout the root has 5 visits; a has 4 and a mean of .575; b has 1 and .4.
    # UCB gives a .575 + sqrt(ln 5 / 4) = 1.209, and b .4 + sqrt(ln 5) = 1.669.
    assert expanded(done) == ["start", "a", "a1", "b", "b1"]
    events = done.events("search.backpropagated")
    last = {node.node_id: (node.visits, node.value) for event in events for node in event.nodes}
    on_paper = {
        "n0": (7, (0.8 + 0.4 + 0.7 + 0.6 + 0.2 + 0.6 + 0.9) / 7),
        "n1": (4, (0.8 + 0.7 + 0.6 + 0.2) / 4),  # a
        "n2": (3, (0.4 + 0.6 + 0.9) / 3),  # b
        "n3": (2, (0.7 + 0.2) / 2),  # a1
        "n4": (1, 0.6),  # a2
        "n5": (1, 0.2),  # lead
        "n6": (2, (0.6 + 0.9) / 2),  # b1
        "n7": (1, 0.9),  # gold
    }
    assert last == {name: pytest.approx(numbers) for name, numbers in on_paper.items()}
    assert (done.run.answer, done.ending) == ("gold", ("completed", "answered"))


@pytest.mark.parametrize(("exploration", "fourth"), [(0.27, "a2"), (0.28, "b")])
async def test_selection_turns_where_the_two_bounds_cross(exploration, fourth):
    # (.575 - .4) / (sqrt(ln 5) - sqrt(ln 5 / 4)) = .2759
    done = await ride("lats", house(DOORS, SCORES), [enter], options={"exploration": exploration})
    assert expanded(done)[3] == fourth


async def test_the_greedy_path_alone_fails():
    done = await ride("lats", house(DOORS, SCORES), [enter], limits={"max_rounds": 3})
    assert expanded(done) == ["start", "a", "a1"]
    assert done.ending == ("partial", "budget")
    assert "max_rounds = 3" in done.run.answer


async def test_later_expansions_see_reflections_and_no_other_branch():
    model = house(DOORS, SCORES)
    done = await ride("lats", model, [enter])

    [reflection] = done.events("reflection.written")
    assert (reflection.text, reflection.node_id) == ("Avoid lead.", "n5")
    expansions = prompts(model, "actions")
    assert ["Avoid lead." in prompt for prompt in expansions] == [False] * 3 + [True] * 2
    assert "in b1" in expansions[-1]
    assert "in a" not in expansions[-1].partition("The moves so far")[2]


async def test_only_read_only_tools_are_offered_or_run():
    burning = {"thought": "", "steps": [step("burn", room="a")], "answer": None}
    model = ScriptedModel(actions=burning)
    done = await ride("lats", model, [enter, burn], approve="none")

    assert "burn" not in model.calls[0].prompt
    assert done.ending == ("failed", "invalid_plan")
    assert "burn may not be used here" in done.run.error.message
    assert done.run.usage.tool_calls == 0


async def test_a_failed_call_scores_nothing_without_a_model_and_the_search_goes_on():
    model = house({"start": moves("locked", "b1"), "b1": DOORS["b1"]}, SCORES)
    done = await ride("lats", model, [enter])

    assert done.run.answer == "gold"
    assert done.run.steps["n1"].status == "failed"
    assert purposes(model).count("score") == 2
    assert {e.node_id: e.score for e in done.events("search.scored")}["n1"] == 0


async def test_a_node_whose_children_all_failed_is_expanded_again():
    model = ScriptedModel(
        actions=[moves("b1"), moves(answer="tin"), moves(answer="gold")],
        score=lambda asked: scored(SCORES[place(asked)]),
        reflection="Look closer.",
    )
    done = await ride("lats", model, [enter])
    assert (expanded(done), done.run.answer) == (["start", "b1", "b1"], "gold")
    assert "- tin" in prompts(model, "actions")[-1]


async def test_a_model_that_repeats_itself_exhausts_the_tree():
    model = ScriptedModel(actions=moves("a", "a"), score=scored(5), reflection="No.", answer="No.")
    done = await ride("lats", model, [enter])
    assert done.ending == ("partial", "no_progress")
    assert done.run.usage.tool_calls == 1


async def test_breadth_and_depth_bound_the_tree():
    model = house(DOORS, SCORES)
    done = await ride("lats", model, [enter], options={"breadth": 1, "depth": 1})
    assert [result.args["room"] for result in done.run.steps.values()] == ["a", "b"]
    assert "Tools:" not in prompts(model, "actions")[1]


async def test_a_call_may_refer_to_its_own_path_only():
    doors = {
        "start": moves("a", "b"),
        "a": {**moves(), "steps": [step("enter", room="${n2}"), step("enter", room="${n1}")]},
    }
    done = await ride("lats", house(doors, {**SCORES, "in": 1}), [enter], limits={"max_rounds": 2})
    assert [result.args["room"] for result in done.run.steps.values()] == ["a", "b", "in a"]
