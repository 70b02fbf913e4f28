"""`planfold eval` from end to end, on a scripted model server."""

import json
import os
import re
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from planfold.evals.outcomes import results_in
from tests.support.cli import at_terminal, planfold
from tests.support.model_server import HttpError, ModelServer, Reply, Silence, prompt_of
from tests.support.refunds import handing_back
from tests.support.service import PATIENCE

TOOLS = '''
from collections import Counter
from pathlib import Path
from planfold import ToolContext, ToolError, tool

tries = Counter()

@tool
def flaky(failures: int, context: ToolContext) -> int:
    """Fail at first, then give the trial's number."""
    print("noise")
    tries[context.idempotency_key] += 1
    if tries[context.idempotency_key] <= failures:
        raise OSError("down")
    return context.metadata["eval"]["trial"]

@tool
def broken() -> str:
    """Never works."""
    raise ToolError("gone")

@tool(writes=True)
def save() -> str:
    """Leave a file."""
    Path("saved").touch()
    return "saved"
'''
SEARCH = {"steps": [{"id": "s1", "tool": "search_files", "args": {"query": "office"}}]}
OFFICES = [
    {"id": city, "goal": "Where is the office?", "expected": city, "documents": {"a": text}}
    for city, text in [("Lyon", "The office is in Lyon."), ("Oslo", "Our office is in Oslo.")]
]


def plan(*calls):
    steps = [{"id": f"s{n}", "tool": t, "args": args} for n, (t, args) in enumerate(calls, 1)]
    return {"steps": steps}


def write(cases):
    Path("cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in cases))
    Path("tools.py").write_text(TOOLS)


def run(*options, server=None):
    variables = {"OPENAI_BASE_URL": server.url, "PLANFOLD_MODEL": "m"} if server else {}
    return planfold("eval", "cases.jsonl", "--tools", "tools.py", *options, **variables)


def summaries(*options, server=None):
    result = run("--json", *options, server=server)
    assert result.code == 0, result.err
    return json.loads(result.out)["summaries"]


def saved():
    return list(map(json.loads, Path("cases.eval/results.jsonl").read_text().splitlines()))


def from_the_prompt(body):
    return " ".join(re.findall(r"office is in \w+", prompt_of(body))) or "In Lyon, I guess."


@pytest.fixture
def server():
    with ModelServer(plan=SEARCH, answer=from_the_prompt) as server:
        write(OFFICES)
        yield server


def test_a_case_may_expect_its_goal_to_be_handed_back():
    wanted = [
        {"stop_reason": "needs_input"},
        {"stop_reason": "needs_input", "expected": "number"},
        {"stop_reason": "needs_input", "expected": "address"},
        {"stop_reason": "declined"},
        {"expected": "number"},
    ]
    write([{"goal": "Repay.", **case} for case in wanted])
    with ModelServer(**handing_back("needs_input")) as server:
        [summary] = summaries(server=server)

    assert [outcome["right"] for outcome in saved()] == [True, True, False, False, False]
    assert (summary["stop_reasons"], summary["failed_steps"]) == ({"needs_input": 5}, 0)


def test_a_strategy_is_compared_with_the_bare_model(server):
    planned, bare = summaries("--strategy=plan_execute", "--strategy=bare", server=server)
    assert (planned["right"], planned["model_calls"], planned["tool_calls"]) == (2, 2, 1)
    assert (planned["valid_plan_rate"], planned["stop_reasons"]) == (1, {"answered": 2})
    assert (bare["right"], bare["model_calls"], bare["steps"]) == (1, 1, 0)
    assert bare["against_first"] == {"better": 0, "worse": 1, "p_value": 1}
    assert bare["interval"] == pytest.approx([0.0945, 0.9055], abs=1e-4)
    assert planned["input_tokens"] > bare["input_tokens"] > 0
    # Each case saw its own documents alone, and the bare model none.
    guess = "In Lyon, I guess."
    answers = ["office is in Lyon", guess, "office is in Oslo", guess]
    assert [outcome["answer"] for outcome in saved()] == answers


def test_models_are_compared_in_a_table_and_a_plot(server):
    server.script["answer"] = lambda body: "Oslo and Lyon" if body["model"] == "<b>" else "No."
    result = run("--model=<b>", "--model=weak", "--concurrency=4", server=server)
    rows = {cells[0]: cells[1:] for cells in (re.split("  +", r) for r in result.out.splitlines())}
    assert (rows["model"], rows["right"]) == (["<b>", "weak"], ["2 of 2", "0 of 2"])
    texts = list(ElementTree.parse("cases.eval/report.svg").getroot().itertext())
    assert texts[texts.index("plan_execute <b>") + 1] == "100.0%"
    assert texts[texts.index("plan_execute weak") + 1] == "0.0%"
    report = json.loads(Path("cases.eval/report.json").read_text())
    assert [summary["accuracy"] for summary in report["summaries"]] == [1, 0]


def test_attempts_and_failures_are_counted_without_a_model():
    steps = plan(("broken", {}), ("flaky", {"failures": 0}), ("flaky", {"failures": 1}))
    steps["steps"].append({"id": "s4", "tool": "broken", "depends_on": ["s1"]})
    write([{"plan": steps, "expected": 1}])
    [summary] = summaries()
    assert (summary["steps"], summary["attempts"], summary["failed_steps"]) == (3, 4, 1)
    assert (summary["first_pass_rate"], summary["valid_plan_rate"]) == (1 / 3, None)
    assert summary["stop_reasons"] == {"step_failed": 1}


def test_tools_are_told_the_trial():
    write([{"plan": plan(("flaky", {"failures": 0})), "expected": 2}])
    assert summaries("--trials=3")[0]["right"] == 1
    assert [outcome["answer"] for outcome in saved()] == [1, 2, 3]


@pytest.mark.parametrize(
    ("repair", "counts"),
    [(plan(("flaky", {"failures": 0})), (1, 0, 0, 0)), (plan(), (0, 1, 1, 0.5))],
)
def test_repairs_and_replans_are_counted_apart(server, repair, counts):
    server.script |= {"plan": [plan(("broken", {})), SEARCH], "repair": repair}
    [summary] = summaries("--first=1", server=server)
    names = ("repairs", "replans", "failed_steps", "first_pass_rate")
    assert tuple(summary[name] for name in names) == counts


def test_an_invalid_plan_is_a_wrong_answer(server):
    server.script["plan"] = plan(("no_such_tool", {}))
    [summary] = summaries("--first=1", server=server)
    assert (summary["valid_plan_rate"], summary["stop_reasons"]) == (0, {"invalid_plan": 1})


def test_results_that_a_partial_answer_quotes_earn_nothing(server):
    summaries("--first=1", "--limit", "max_model_calls=1", server=server)
    [outcome] = saved()
    assert "Lyon" in outcome["answer"]
    assert (outcome["status"], outcome["right"]) == ("partial", False)


@pytest.mark.parametrize(
    "answer", ["It is not said [s1: Lyon.md].", "<results>\nLyon.md</results>"]
)
def test_citations_and_copied_evidence_are_no_part_of_the_answer(server, answer):
    write([{**OFFICES[0], "documents": {"Lyon.md": "An office."}}])
    server.script["answer"] = answer
    assert summaries(server=server)[0]["right"] == 0
    assert "Lyon" in saved()[0]["answer"]


def test_a_write_runs_only_when_allowed():
    write([{"plan": plan(("save", {})), "expected": "saved"}])
    assert summaries()[0]["stop_reasons"] == {"waiting": 1}
    assert not Path("saved").exists()
    assert summaries("--approve=none")[0]["right"] == 1


def test_only_new_and_changed_work_is_run(server):
    def plans_asked_for(*options):
        before = len(server.asked("plan"))
        summaries(*options, server=server)
        return len(server.asked("plan")) - before

    assert [plans_asked_for("--first=1"), plans_asked_for(), plans_asked_for()] == [1, 1, 0]
    assert plans_asked_for("--first=1", "--limit", "max_replans=0") == 1
    assert plans_asked_for("--first=1", "--fresh") == 1
    write([OFFICES[0], {**OFFICES[1], "goal": "Which city has the office?"}])
    assert plans_asked_for() == 1


@pytest.mark.parametrize(
    ("options", "changed"), [([], ["tools.py", "vat_rates.py"]), (["--files=."], ["prices.csv"])]
)
def test_a_change_of_what_is_tested_makes_the_runs_again(options, changed):
    def runs_made():
        summaries(*options)
        return len(saved())

    write([{"plan": plan(("flaky", {"failures": 0})), "expected": 1}])
    Path("tools.py").write_text(f"{TOOLS}\ndef later():\n    import vat_rates\n")
    Path("vat_rates.py").write_text("RATE = 20\n")
    assert [runs_made(), runs_made()] == [1, 1]
    for count, name in enumerate(changed, 2):
        with Path(name).open("a") as file:
            file.write("tea = 3\n")
        assert runs_made() == count


def test_a_line_that_a_crash_cut_short_is_run_again(server):
    summaries(server=server)
    path = Path("cases.eval/results.jsonl")
    os.truncate(path, path.stat().st_size - 20)
    for _ in range(2):
        assert summaries(server=server)[0]["right"] == 2
        assert len(server.asked("plan")) == 3


def test_a_failing_server_stops_the_evaluation_and_costs_no_points(server):
    server.script["plan"] = [SEARCH, HttpError(401)]
    result = run("--trials=4", "--json", server=server)
    assert (result.code, len(server.asked("plan"))) == (1, 4)
    assert "OPENAI_API_KEY" in result.err
    report = json.loads(result.out)
    assert (report["unfinished"], report["summaries"][0]["accuracy"]) == (7, 1)
    server.script["plan"] = SEARCH
    assert summaries(server=server)[0]["right"] == 2


def test_a_model_that_says_nothing_is_scored_and_not_asked_again(server):
    server.script["plan"] = Reply()
    [summary] = summaries("--first=1", server=server)
    assert (summary["accuracy"], summary["stop_reasons"]) == (0, {"model_error": 1})
    asked = len(server.requests)
    assert summaries("--first=1", server=server) == [summary]
    assert len(server.requests) == asked


def test_ctrl_c_reports_what_is_done_and_the_same_command_goes_on(server):
    is_stuck = threading.Event()

    def stall_at_the_second(body):
        if len(server.asked("plan")) != 2:
            return SEARCH
        is_stuck.set()
        return Silence()

    server.script["plan"] = stall_at_the_second
    command = ("eval", "cases.jsonl", "--tools", "tools.py", "--model=m")
    with at_terminal(*command, OPENAI_BASE_URL=server.url) as terminal:
        terminal.expect("1/2 1 right")
        assert is_stuck.wait(PATIENCE)
        terminal.child.send_signal(2)
        assert "1 of 1" in terminal.expect("1 of 2 runs are left")
        assert terminal.child.wait(PATIENCE) == 1
    assert summaries(server=server)[0]["right"] == 2
    assert len(server.asked("plan")) == 3
    listed = planfold("runs", "list", "--db", "sqlite:///cases.eval/runs.db").out
    assert (listed.count("completed"), listed.count("cancelled")) == (2, 1)


def test_an_option_goes_to_the_strategies_that_have_it(server):
    server.script["agent"] = "Hello."
    strategies = ("--strategy=plan_execute", "--strategy=reactive", "--first=1")
    assert len(summaries(*strategies, "--option", "max_turns=2", server=server)) == 2
    result = run(*strategies, "--option", "max_turns=0", server=server)
    assert (result.code, "max_turns" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "last_case", "cause"),
    [
        (["--strategy=reactiv"], {}, "Did you mean reactive"),
        (["--option", "breadth=2"], {}, "breadth is not an option of plan_execute"),
        (["--out=tools.py"], {}, "It is a file"),
        ([], {"tools": ["nope"]}, "The case Oslo: There is no tool nope"),
        ([], {"recipe": "nope"}, "The case Oslo: There is no recipe nope"),
        (["--strategy=bare"], {"goal": None, "plan": SEARCH}, "this case has none"),
    ],
)
def test_nothing_is_spent_unless_everything_can_run(server, options, last_case, cause):
    write([OFFICES[0], {**OFFICES[1], **last_case}])
    result = run(*options, server=server)
    assert (result.code, server.requests) == (2, [])
    assert cause in result.err


def test_two_evaluations_do_not_share_a_folder(server):
    with results_in(Path("cases.eval")):
        result = run(server=server)
    assert (result.code, "Another evaluation" in result.err) == (2, True)
