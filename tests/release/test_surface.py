"""A program that follows the docs of a release must work on every later one."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import planfold_graphs
from planfold.config.settings import load_settings
from tests.release import surface
from tests.support.model_server import ModelServer
from tests.support.service import PATIENCE, PLANFOLD, SHOP, model_variables, serving
from tests.support.shop import ANSWER, TRACKING, call, plan

RELEASE = Path(__file__).with_name("0.1.0")


def released():
    text = re.sub(r"^#.*\n", "", (RELEASE / "names.txt").read_text(), flags=re.MULTILINE)
    lines = (line.partition(" | ") for line in text.replace("\n    ", " ").splitlines() if line)
    return {place.removesuffix(" |"): set(names.split()) for place, _, names in lines}


def current():
    Path("files").mkdir()
    # The search server is never asked. Naming one brings its tool.
    optional = {"files": "files", "output_folder": "out", "fetch": True}
    with ModelServer() as model, serving(model, searxng_url=model.url, **optional) as http:
        parts = (surface.python(), surface.commands(), surface.studio(), surface.service(http))
        return {place: list(names) for part in parts for place, names in part}


def breaches(before, now):
    for place, names in before.items():
        if place not in now:
            yield f"{place} is gone"
            continue
        had, has = ({name.rstrip("!") for name in group} for group in (names, now[place]))
        yield from (f"{place} has lost {name}" for name in sorted(had - has))
        for name in sorted(set(now[place]) - names):
            # A field inside a new, optional one asks nothing of an old program.
            if name.endswith("!") and name.rpartition(".")[0] in {"", *had}:
                yield f"{place} now needs {name[:-1]}"


def test_every_released_name_is_still_there():
    assert list(breaches(released(), current())) == []


def test_a_loss_or_a_new_demand_is_a_breach_and_an_addition_is_not():
    before = released()
    now = {place: {*names, "new", "new.inner!"} for place, names in before.items()}
    del now["event run.waiting"]
    now["$ planfold run"].remove("--plan=")
    now["POST /v1/runs takes"].add("goal!")

    assert sorted(breaches(before, now)) == [
        "$ planfold run has lost --plan=",
        "POST /v1/runs takes now needs goal",
        "event run.waiting is gone",
    ]


@pytest.mark.parametrize("source", ["planfold.toml", ".env", "variables", "keywords"])
def test_every_released_setting_is_read(source, monkeypatch):
    monkeypatch.delenv("PLANFOLD_DATA_FOLDER")
    text = (RELEASE / "settings.toml").read_text()
    values, defaults = tomllib.loads(text), load_settings()
    variables = {f"PLANFOLD_{name.upper()}": as_variable(value) for name, value in values.items()}
    if source == "planfold.toml":
        Path(source).write_text(text)
    if source == ".env":
        Path(source).write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    if source == "variables":
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    loaded = load_settings(**values if source == "keywords" else {})

    assert [name for name in values if getattr(loaded, name) == getattr(defaults, name)] == []
    assert dict(loaded) == dict(load_settings(**values))


def as_variable(value):
    if isinstance(value, list):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)


def test_the_embedded_model_opens_by_its_documented_names():
    names = {}
    exec("from planfold.models import *; model = open_model('local', ModelOptions())", names)

    assert callable(names["model"].load)


def test_a_strategy_that_was_added_as_documented_runs():
    engine = shutil.copytree(Path(planfold_graphs.__file__).parent, "engine/planfold_graphs")
    shutil.copy(RELEASE / "replanning.py", f"{engine}/strategies")
    catalogue = Path(engine, "strategies", "__init__.py")
    catalogue.write_text(catalogue.read_text().replace("_NAMES = (", '_NAMES = ("replanning",'))
    path = os.pathsep.join([str(Path("engine").resolve()), *sys.path])
    command = [PLANFOLD, "run", "Where?", "--strategy", "replanning", "--tools", SHOP, "--json"]

    failing = plan(call("s0", "get_order", order_id="none"))
    with ModelServer(plan=[failing, TRACKING], answer=ANSWER) as model:
        variables = {**os.environ, **model_variables(model), "PYTHONPATH": path}
        done = subprocess.run(
            command, env=variables, capture_output=True, text=True, timeout=PATIENCE
        )

    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)
    assert (run["strategy"], run["replan_count"], run["answer"]) == ("replanning", 1, ANSWER)
    assert model.asked("repair") == []
