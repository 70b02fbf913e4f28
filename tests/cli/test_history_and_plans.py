import json
from pathlib import Path

from tests.support.cli import planfold
from tests.support.model_server import ModelServer
from tests.support.service import SHOP, model_variables
from tests.support.shop import GOAL, TRACKING, call, plan

TOOLS = ("--tools", SHOP)


def run_of(file, *arguments):
    return json.loads(planfold("run", "--plan", file, *TOOLS, "--json", *arguments).out)["id"]


def test_runs_are_listed_shown_cancelled_and_deleted():
    assert planfold("runs", "list", *TOOLS, "--model", "any").out == "No runs.\n"
    done, waiting = run_of("tracking.json"), run_of("refund.json")

    assert [line.split()[0] for line in planfold("runs", "list").out.splitlines()] == [
        waiting,
        done,
    ]
    assert (
        'track(tracking_code="KE-20954") → {"location":"Lyon"' in planfold("runs", "show", done).out
    )
    assert planfold("runs", "cancel", waiting).out.startswith("cancelled")
    assert planfold("runs", "delete", done).code == 0
    listed = json.loads(planfold("runs", "list", "--json").out)["runs"]
    assert [(run["id"], run["status"]) for run in listed] == [(waiting, "cancelled")]


def test_a_diff_shows_only_what_changed():
    Path("any.json").write_text(json.dumps(plan(call("a", "get_order", order_id="${params.id}"))))
    first, same, other = (run_of("any.json", "--param", f"id={n}") for n in (4471, 4471, 4472))

    changed = planfold("runs", "diff", first, other).out.splitlines()

    assert '-a args: {"order_id":"4471"}' in changed
    assert '+a args: {"order_id":"4472"}' in changed
    assert planfold("runs", "diff", first, same).out == "The runs do not differ.\n"


def test_a_printed_plan_runs_as_it_is():
    with ModelServer(plan=TRACKING) as model:
        for form in ("json", "yaml"):
            printed = planfold("plan", GOAL, *TOOLS, "--format", form, **model_variables(model))
            Path("written").write_text(printed.out)
            assert "Lyon" in planfold("run", "--plan", "written", *TOOLS).out

    assert len(json.loads(planfold("runs", "list", "--json").out)["runs"]) == 2


def test_validate_gives_the_size_or_every_issue():
    Path("bad.json").write_text(json.dumps(plan(call("a", "trak"), call("b", "get_order"))))

    good, bad = (planfold("validate", file, *TOOLS) for file in ("refund.json", "bad.json"))
    report = planfold("validate", "bad.json", *TOOLS, "--json")

    assert (good.code, "2 steps, depth 2, width 1, 1 write" in good.out) == (0, True)
    assert (bad.code, "Did you mean track?" in bad.err, "- b: " in bad.err) == (2, True, True)
    assert (report.code, len(json.loads(report.out)["issues"])) == (2, 2)
    assert "n0 --> n1" in planfold("validate", "refund.json", *TOOLS, "--format", "mermaid").out


def test_a_file_that_cannot_be_parsed_gets_a_report_too():
    Path("torn.json").write_text('{"steps": [}')

    code, out, _ = planfold("validate", "torn.json", "--json")

    assert (code, json.loads(out)["valid"]) == (2, False)
    assert json.loads(out)["issues"][0]["message"].startswith("torn.json: Line 1")


def test_edit_removes_adds_and_merges():
    twin = "{id: twin, tool: get_order, args: {order_id: '4471'}}"
    used = "{id: last, tool: track, args: {tracking_code: '${twin.tracking_code}'}}"
    changes = ("--remove", "s2", "--add", twin, "--add", used, "--optimise")

    steps = json.loads(planfold("edit", "tracking.json", *TOOLS, *changes).out)["steps"]

    assert [step["id"] for step in steps] == ["s1", "last"]
    assert steps[1]["args"] == {"tracking_code": "${s1.tracking_code}"}
    assert planfold("edit", "tracking.json", *TOOLS, "--remove", "s1").code == 2
