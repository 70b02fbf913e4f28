"""`planfold recipes`, here and on a service."""

import json
from pathlib import Path

import pytest

from tests.support.cli import planfold
from tests.support.service import SHOP, serving
from tests.support.shop import TRACKING, call, plan


@pytest.fixture(params=["local", "remote"])
def where(request):
    """The options of commands that need tools, and those of the others."""
    if request.param == "local":
        yield ("--tools", SHOP), ()
    else:
        with serving(tools=[SHOP]) as http:
            yield [("--url", http.url)] * 2


def test_from_a_run_to_a_file_and_back(where):
    tools, store = where
    Path("plan.json").write_text(json.dumps(TRACKING))
    run = json.loads(planfold("run", "--plan", "plan.json", "--json", *tools).out)

    saved = planfold("recipes", "save", "where", "--run", run["id"], "--param", "id=4471", *tools)
    Path("parcel.yaml").write_text(planfold("recipes", "export", "where", *store).out)
    planfold("recipes", "delete", "where", *store)
    planfold("recipes", "import", "parcel.yaml", *tools)
    again = planfold("run", "--recipe", "parcel", "--param", "id=4472", "--json", *tools)

    assert 'id = "4471"\n\ns1  get_order(order_id="${params.id}")' in saved.out
    assert planfold("recipes", "list", *store).out == "parcel  id\n"
    assert planfold("recipes", "show", "parcel", *store).out == saved.out.replace("where", "parcel")
    assert json.loads(again.out)["steps"]["s1"]["args"] == {"order_id": "4472"}
    misspelt = planfold("run", "--recipe", "parcle", *tools)
    assert (misspelt.code, "Did you mean parcel?" in misspelt.err) == (2, True)


def test_a_place_is_picked_with_at():
    Path("plan.json").write_text(json.dumps(plan(call("r", "refund", order_id="5", amount=5))))
    save = ("recipes", "save", "r", "--plan", "plan.json", "--param", "n=5", "--tools", SHOP)

    refused, saved = planfold(*save), planfold(*save, "--at", "n=r.amount")

    assert (refused.code, "r.order_id, r.amount" in refused.err) == (2, True)
    assert 'refund(order_id="5", amount="${params.n}")' in saved.out


def test_a_recipe_that_remembers_needs_a_memory():
    Path("note.yaml").write_text("plan:\n- {id: a, tool: remember, args: {text: '${params.x}'}}")
    planfold("recipes", "import", "note.yaml")
    run = ("run", "--recipe", "note", "--param", "x=Tea")

    assert "must name a `memory`" in planfold(*run).err
    assert planfold(*run, "--memory", "ann").code == 0
    assert planfold("memory", "show", "ann").out.endswith("Tea\n")
