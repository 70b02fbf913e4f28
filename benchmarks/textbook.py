"""A textbook's experiment on retries, through `planfold eval`, against its exact expectation.

    python -m benchmarks.textbook --out DIR [--trials 2000] [--search 0.15] [--summary 0.05]

Four searches feed one summary. Each attempt fails by a seeded chance, and each step has two
retries. That is run as it is, then with repair, then with a replan too. The scripted model's
repair tries another source, and its replan yet another, each as likely to fail as the first.
Exits with 1 if a figure is more than four standard errors from its expectation, or if a run
with retries alone differs from what its draws dictate.
"""

import argparse
import json
import math
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean

from planfold import ToolContext, tool
from tests.support.model_server import ModelServer, prompt_of

TOPICS = ("history", "methods", "results", "criticism")
TRIES = 3
_attempts = Counter()


def _draw(trial, call, attempt):
    return random.Random(f"{trial} {call} {attempt}").random()


def _fail_by_chance(kind, call, context):
    _attempts[context.idempotency_key] += 1
    trial, attempt = context.metadata["eval"]["trial"], _attempts[context.idempotency_key]
    if _draw(trial, call, attempt) < context.metadata[kind]:
        raise ConnectionError(f"{call} did not respond")


@tool
async def search(topic: str, source: str, context: ToolContext) -> str:
    """Search a source for a topic."""
    _fail_by_chance("search", f"{topic} at {source}", context)
    return f"found {topic}"


@tool
async def summarize(notes: list[str], source: str, context: ToolContext) -> str:
    """Sum up notes."""
    _fail_by_chance("summary", f"summary at {source}", context)
    return f"summed up {len(notes)} notes"


def step(name, source, ids):
    """The step for a topic or for the summary. `ids` names the step that stands for each."""
    if name in TOPICS:
        return {"id": ids[name], "tool": "search", "args": {"topic": name, "source": source}}
    notes = [f"${{{ids[topic]}}}" for topic in TOPICS]
    return {"id": ids[name], "tool": "summarize", "args": {"notes": notes, "source": source}}


FIRST_IDS = {name: name for name in (*TOPICS, "summary")}


def repair(body):
    failed = json.loads(re.search(r'^\[(\{"id".*\})\]$', prompt_of(body), re.MULTILINE)[1])
    args = {**failed["args"], "source": f"a mirror of {failed['args']['source']}"}
    return {"steps": [{"id": failed["id"], "tool": failed["tool"], "args": args}]}


def replan(body):
    left = [name for name in FIRST_IDS if f'"found {name}"' not in prompt_of(body)]
    ids = {**FIRST_IDS, **{name: f"{name}_again" for name in left}}
    return {"steps": [step(name, "the archive", ids) for name in left]}


def answer(body):
    found = re.search(r"summed up \d+ notes", prompt_of(body))
    return found[0] if found else "There is no summary."


def exact(search_fails, summary_fails, *, repairs, replans):
    """The mean of each measure, and its standard deviation, over every way that a run can go."""

    def one_step(fails):
        # (is done, first pass, attempts) to its chance. A repair has as many tries again.
        most = TRIES * (1 + repairs)
        ways = {(True, n == 1, n): fails ** (n - 1) * (1 - fails) for n in range(1, most + 1)}
        return {**ways, (False, False, most): fails**most}

    def after(ways, fails):
        # (steps, first passes, attempts, failed steps) to its chance.
        onward = Counter()
        for (steps, firsts, attempts, failed), chance in ways.items():
            for (is_done, is_first, used), own in one_step(fails).items():
                totals = (steps + 1, firsts + is_first, attempts + used, failed + (not is_done))
                onward[totals] += chance * own
        return onward

    def ends(totals, searches, replans_left):
        ways = {totals: 1.0}
        for _ in range(searches):
            ways = after(ways, search_fails)
        for searched, chance in ways.items():
            lost = searched[3] - totals[3]
            summed = {searched: 1.0} if lost else after({searched: 1.0}, summary_fails)
            for end, own in summed.items():
                is_right = end[3] == totals[3]
                if is_right or not replans_left:
                    yield (is_right, *end), chance * own
                else:
                    again = ends(end, lost, replans_left - 1)
                    yield from ((way, chance * own * more) for way, more in again)

    ways = list(ends((0, 0, 0, 0), len(TOPICS), replans))
    moments = {}
    for at, name in enumerate(("right", "steps", "first_pass_steps", "attempts", "failed_steps")):
        mean = sum(way[at] * chance for way, chance in ways)
        moments[name] = mean, math.sqrt(sum((way[at] - mean) ** 2 * chance for way, chance in ways))
    return moments


def replayed(trial, search_fails, summary_fails):
    """The attempts and failed steps that a trial's draws dictate, with retries alone."""

    def failures(name, chance):
        tries = (n for n in range(TRIES) if _draw(trial, f"{name} at the web", n + 1) >= chance)
        return next(tries, TRIES)

    counts = [failures(topic, search_fails) for topic in TOPICS]
    counts += [] if TRIES in counts else [failures("summary", summary_fails)]
    return sum(min(count + 1, TRIES) for count in counts), counts.count(TRIES)


def measured(case, folder, trials, url):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "case.jsonl").write_text(f"{json.dumps(case)}\n")
    root = Path(__file__).resolve().parents[1]
    command = [Path(sys.executable).with_name("planfold"), "eval", "case.jsonl", "--out=."]
    command += ["--tools", __file__, "--model=scripted", f"--trials={trials}", "--concurrency=50"]
    variables = {"PYTHONPATH": str(root), "OPENAI_BASE_URL": url}
    subprocess.run([*command, "--fresh"], cwd=folder, env=variables, check=True)
    lines = (folder / "results.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines][-trials:]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--search", type=float, default=0.15, help="an attempt's chance to fail")
    parser.add_argument("--summary", type=float, default=0.05)
    asked = parser.parse_args()
    case = {
        "plan": {"steps": [step(name, "the web", FIRST_IDS) for name in FIRST_IDS]},
        "expected": "summed up 4 notes",
        "metadata": {"search": asked.search, "summary": asked.summary},
    }
    # Without a goal, a plan runs with no model, and so with no repair.
    goal = {"goal": "Sum up four topics."}
    arms = {
        "retries": (case, 0, 0),
        "repair": ({**case, **goal, "limits": {"max_replans": 0}}, 1, 0),
        "replan": ({**case, **goal}, 1, 1),
    }
    errors = []
    for name, (given, repairs, replans) in arms.items():
        with ModelServer(repair=repair, plan=replan, answer=answer) as server:
            runs = measured(given, asked.out / name, asked.trials, server.url)
        print(f"\n{name + ', a run':20}{'measured':>10}{'exact':>12}{'standard errors':>17}")
        moments = exact(asked.search, asked.summary, repairs=repairs, replans=replans)
        for measure, (mean, deviation) in moments.items():
            seen = fmean(run[measure] for run in runs)
            errors.append((seen - mean) / (deviation or 1) * math.sqrt(len(runs)))
            print(f"{measure:20}{seen:10.4f}{mean:12.6f}{errors[-1]:+17.2f}")
        if not repairs:
            strays = sum(
                (run["attempts"], run["failed_steps"])
                != replayed(run["trial"], asked.search, asked.summary)
                for run in runs
            )
            print(f"{strays} runs differ from what their draws dictate.")
        print(flush=True)
    sys.exit(strays > 0 or any(abs(error) > 4 for error in errors))


if __name__ == "__main__":
    main()
