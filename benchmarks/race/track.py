"""Takes the racers through courses of tasks, in turn, and checks every outcome."""

import argparse
import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

from benchmarks.race import replies
from benchmarks.race.billing import bill
from benchmarks.race.game import Game
from benchmarks.race.model import Model, serving
from benchmarks.race.report import Lap, report

# By name: its set-up in racers.py, and the form of the model's replies.
RACERS = {
    "planfold": ("planfold", replies.plan),
    "planfold-early": ("planfold", partial(replies.plan, ends_early=True)),
    "recipe": ("recipe", None),
    "create_agent": ("create_agent", replies.loop),
    "code-mode": ("code_mode", replies.code_mode),
    "smolagents": ("smolagents", replies.smolagents),
}
APART = ("code-mode", "smolagents")
QUIET = {
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class Course(NamedTuple):
    name: str
    tasks: list
    # The module whose `desk` makes the tools, and its arguments.
    desk: tuple[str, dict]
    racers: list[str]
    # Whether each task gets a new agent, which has learned nothing from earlier runs.
    starts_anew: bool = False


class Lost(Exception):
    """A racer failed a task, so the race has no result."""


def evenly(rows, count):
    return [rows[int((place + 0.5) * len(rows) / count)] for place in range(count)]


def arguments(doc, courses):
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--only", choices=courses, action="append")
    parser.add_argument("--peers", metavar="PYTHON", help=f"one that has {' and '.join(APART)}")
    parser.add_argument("--unpaced", action="store_true", help="wait for nothing; give no seconds")
    parser.add_argument("--profile", action="store_true", help="tokens and cost by part")
    given = parser.parse_args()
    if given.tasks < 2:
        parser.error("--tasks must be 2 or more, since one task warms the cache for the next")
    return given


def race(courses, given):
    """Prints each course's results, and returns its laps, by course and racer."""
    try:
        return asyncio.run(_race(courses, given))
    except Lost as error:
        sys.exit(str(error))


async def _race(courses, given):
    model, lanes, results = Model(is_paced=not given.unpaced), {}, {}
    async with serving(model) as url, AsyncExitStack() as stack:
        for course in courses:
            names = [name for name in course.racers if given.peers or name not in APART]
            for name in set(names) - lanes.keys():
                python = given.peers if name in APART else sys.executable
                lanes[name] = await stack.enter_async_context(_lane(python, RACERS[name][0], url))
            laps, earlier = {name: [] for name in names}, {}
            # The last task is also run first, uncounted, for imports, connections and the cache.
            for task in [course.tasks[-1], *course.tasks]:
                for name in names:
                    seconds = await _lap(model, lanes[name], name, course, task)
                    calls = model.exchanges
                    if name in earlier:
                        (counts, warm), (_, cold) = bill(calls, earlier[name]), bill(calls)
                        laps[name].append(Lap(len(calls), counts, warm, cold, seconds))
                    earlier[name] = calls
            report(course.name, laps, has_seconds=model.is_paced, has_profile=given.profile)
            results[course.name] = laps
    return results


@asynccontextmanager
async def _lane(python, racer, url):
    process = await asyncio.create_subprocess_exec(
        *(python, "-m", "benchmarks.race.lane", racer),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={**os.environ, **QUIET, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "race"},
    )
    try:
        yield process
    finally:
        process.stdin.close()
        await process.wait()


async def _lap(model, lane, name, course, task):
    model.play(Game(task), RACERS[name][1])
    job = {"desk": course.desk, "starts_anew": course.starts_anew, "question": task.question}
    job["later"] = [turn.question for turn in task.later]
    if name == "recipe":
        steps = [{"id": s.id, "tool": s.tool, "args": replies.planned_args(s)} for s in task.steps]
        job["plan"] = {"steps": steps}
    lane.stdin.write(json.dumps(job).encode() + b"\n")
    line = await lane.stdout.readline()
    if model.fault or not line or not task.is_right(outcome := json.loads(line)):
        why = repr(model.fault) if model.fault else line.decode().strip() or "it stopped"
        raise Lost(f"{name} failed on {course.name}: {why}\n{task.question}")
    return outcome["seconds"]
