"""A real model on public questions, through `planfold eval`.

    PLANFOLD_TEST_DATA=FOLDER python -m benchmarks.small_model 2wiki --out DIR --model smollm2

The sets are 2wiki, of which the first 30 rows are taken, and chinook. Options that this script
does not know go to `planfold eval`. `--others` takes 2wiki's other rows, for trying out prompts.
`--gold` hands the bare model the paragraphs that hold each answer, as a perfect search would.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

REPORTED = 30
MAX_SECONDS = 900
SETTINGS = {
    "PLANFOLD_TEMPERATURE": "0",
    "PLANFOLD_STEP_KINDS": "tool",
    "PLANFOLD_MODEL_TIMEOUT": "900",
}
REQUEST = {"judge": "rules"}
STRATEGIES = {"2wiki": ["plan_execute", "reactive", "bare"], "chinook": ["plan_execute"]}


def use_settings():
    os.environ.update({**SETTINGS, **os.environ})


def data_folder():
    if not (folder := os.environ.get("PLANFOLD_TEST_DATA")):
        sys.exit("Set PLANFOLD_TEST_DATA to the folder of the data sets. See docs/benchmarks.md.")
    return Path(folder)


def rows_of(name):
    with (data_folder() / name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def wiki_case(row):
    question, answer = row["question"], row["answer"]
    documents = {f"{doc['title'].replace('/', ' ')}.txt": doc["text"] for doc in row["docs"]}
    case = {"id": row["id"], "goal": question, "expected": answer, "documents": documents}
    # Where the question offers two answers, saying it back would otherwise count as right.
    if answer.casefold() in question.casefold() and " or " in question:
        names = {doc["title"].partition(" (")[0] for doc in row["docs"] if doc["supporting"]}
        offered = (name for name in sorted(names) if name.casefold() in question.casefold())
        case["rivals"] = [name for name in offered if name.casefold() not in answer.casefold()]
    return {**case, "tools": ["search_files"]}


def gold_case(row):
    paragraphs = (f"{doc['title']}: {doc['text']}" for doc in row["docs"] if doc["supporting"])
    return {**wiki_case(row), "context": "\n".join(paragraphs)}


def chinook_case(row):
    return {"id": row["id"], "goal": row["question"], "expected": row["answer"], "tools": ["sql"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("set", choices=STRATEGIES)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--strategy", action="append")
    parser.add_argument("--others", action="store_true")
    parser.add_argument("--gold", action="store_true")
    asked, passed_on = parser.parse_known_args()
    rows = rows_of(f"{asked.set}/questions.jsonl")
    if asked.set == "2wiki":
        rows = rows[REPORTED:] if asked.others else rows[:REPORTED]
        cases = map(gold_case if asked.gold else wiki_case, rows)
    else:
        cases = map(chinook_case, rows)
        passed_on += ["--files", data_folder() / "chinook" / "csv"]
    asked.out.mkdir(parents=True, exist_ok=True)
    path = asked.out / f"{asked.set}.jsonl"
    path.write_text("".join(f"{json.dumps(case | REQUEST)}\n" for case in cases))
    passed_on += [f"--strategy={name}" for name in asked.strategy or STRATEGIES[asked.set]]
    command = [Path(sys.executable).with_name("planfold"), "eval", path, "--out", asked.out]
    command += ["--limit", f"max_seconds={MAX_SECONDS}", *passed_on]
    use_settings()
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main()
