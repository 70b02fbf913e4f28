"""Planning alone, by a real model, on questions of the Berkeley Function Calling Leaderboard.

    PLANFOLD_TEST_DATA=FOLDER python -m benchmarks.plans --out DIR --model smollm2

Takes 30 rows, evenly spread; `--others` takes the rest, for trying out prompts. No tool is
called. Each plan is saved in DIR, so the same command goes on after an interruption.
"""

import argparse
import asyncio
import json
import re
from itertools import permutations
from pathlib import Path

from benchmarks.small_model import MAX_SECONDS, REPORTED, rows_of, use_settings
from planfold.config.assembly import assemble
from planfold.config.settings import load_settings
from planfold.evals.intervals import wilson
from planfold_graphs.admission import parse_request
from planfold_graphs.drafting import write_plan
from planfold_graphs.errors import PlanfoldError
from tests.support.bfcl import tools_of


async def planned(row, model):
    settings = load_settings(model=model, builtin_tools=[])
    engine = assemble(settings, tools=tools_of(row)).engine
    request = parse_request({"goal": row["question"], "limits": {"max_seconds": MAX_SECONDS}})
    try:
        report = await write_plan(request, engine)
    except PlanfoldError as error:
        if error.code == "model_error":
            raise
        return {"calls": None, "error": str(error)}
    calls = [[step.tool, step.args] for step in report.plan.steps]
    return {"calls": calls, "usage": report.usage.model_dump()}


def is_accepted(given, accepted):
    """`accepted` is one value in BFCL's form, where each field lists the values it may have."""
    if isinstance(accepted, dict):
        return (
            isinstance(given, dict)
            and given.keys() <= accepted.keys()
            and all(
                any(is_accepted(given.get(name, ""), value) for value in values)
                for name, values in accepted.items()
            )
        )
    if isinstance(accepted, list):
        is_like = isinstance(given, list) and len(given) == len(accepted)
        return is_like and all(map(is_accepted, given, accepted))
    if isinstance(accepted, str) and isinstance(given, str):
        return re.sub(r"[\s,.]", "", given).lower() == re.sub(r"[\s,.]", "", accepted).lower()
    return given == accepted or (accepted is None and given == "")


def has_gold_tools(calls, gold):
    return sorted(name for name, _ in calls) == sorted(name for call in gold for name in call)


def has_gold_calls(calls, gold):
    return has_gold_tools(calls, gold) and any(
        all(
            name in call and is_accepted(args, call[name])
            for (name, args), call in zip(order, gold, strict=True)
        )
        for order in permutations(calls)
    )


def print_scores(rows, saved):
    valid = [(saved[row["id"]], row["gold"]) for row in rows if "usage" in saved[row["id"]]]
    counts = {
        "valid": len(valid),
        "valid at the first reply": sum(plan["usage"]["model_calls"] == 1 for plan, _ in valid),
        "the gold tools": sum(has_gold_tools(plan["calls"], gold) for plan, gold in valid),
        "the gold calls": sum(has_gold_calls(plan["calls"], gold) for plan, gold in valid),
    }
    for name, count in counts.items():
        low, high = wilson(count / len(rows), len(rows))
        print(f"{name:26}{count} of {len(rows)}  (95% interval {low:.0%} to {high:.0%})")


async def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--first", type=int)
    parser.add_argument("--others", action="store_true")
    asked = parser.parse_args()
    use_settings()
    every = rows_of("bfcl/parallel.jsonl")
    reported = [every[number * len(every) // REPORTED] for number in range(REPORTED)]
    rows = [row for row in every if row not in reported] if asked.others else reported
    rows = rows[: asked.first]
    asked.out.mkdir(parents=True, exist_ok=True)
    path = asked.out / f"plans-{re.sub(r'[^A-Za-z0-9.]', '-', asked.model)}.json"
    saved = json.loads(path.read_text()) if path.exists() else {}
    for row in rows:
        if row["id"] not in saved:
            saved[row["id"]] = await planned(row, asked.model)
            path.write_text(json.dumps(saved, indent=1))
            print(row["id"], json.dumps(saved[row["id"]]), flush=True)
    print_scores(rows, saved)


if __name__ == "__main__":
    asyncio.run(main())
