"""The rules that keep the races fair: what the scripted model may know, and what is billed."""

import pytest

from benchmarks.race.billing import bill
from benchmarks.race.game import Answer, Foul, Game, Link, Step, Task

LINK = Link("s1.order_ids[0]", "s1['order_ids'][0]", ("order_ids", "nickname"), ("order_ids",))
STEPS = [
    Step("s1", "user", [{"name": "Ada"}]),
    Step("s2", "order", [{"id": "W17"}], sources={"id": ("s1", LINK)}),
]


def moves(*prompts, can_refer=True):
    game, made = Game(Task("", STEPS, Answer("Done"), bool)), []
    for prompt in prompts:
        game.read(prompt)
        made.append([step.id for step in game.move(can_refer=can_refer)])
    return made


def test_a_field_is_referred_to_only_once_the_shape_is_shown():
    assert moves("Ada {order_ids, nickname}") == [["s1", "s2"]]
    assert moves("Ada, her order_ids", "W17") == [["s1"], ["s2"]]
    assert moves("Ada {order_ids, nickname}", can_refer=False) == [["s1"]]


@pytest.mark.parametrize("prompts", [["Adam"], ["Ada", "W171"]])
def test_a_value_that_was_not_shown_is_a_foul(prompts):
    with pytest.raises(Foul):
        moves(*prompts)


def test_only_a_prefix_is_billed_as_cached():
    def call(system):
        said = [("system", system), ("user", "x" * 4000)]
        return {"messages": [{"role": role, "content": text} for role, text in said]}, "four"

    counts, cold = bill([call("a")])
    assert cold["request"] == counts["request"] > 1000
    assert cold["output"] == 4
    assert bill([call("a")], [call("a")])[1]["request"] == pytest.approx(cold["request"] / 10)
    assert bill([call("a")], [call("b")])[1]["request"] == cold["request"]
