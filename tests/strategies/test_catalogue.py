import re
from pathlib import Path

import pytest

from planfold_graphs.strategies import STRATEGIES
from tests.strategies.harness import purposes, ride
from tests.strategies.scenarios import library, scripted

PAGE = (Path(__file__).parents[2] / "docs" / "strategies.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", STRATEGIES)
def test_the_manual_has_each_strategy_and_its_options(name):
    assert STRATEGIES[name].name == name
    assert all(f"`{word}`" in PAGE for word in [name, *STRATEGIES[name].options.model_fields])


async def test_the_manuals_thirteenth_strategy_runs(monkeypatch):
    module = {}
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[-1], module)
    monkeypatch.setitem(STRATEGIES, "replanning", module["STRATEGY"])

    model = scripted("plan_execute")
    done = await ride("replanning", model, [library()[0]])
    assert (done.run.status, purposes(model)) == ("completed", ["plan", "replan", "answer"])
