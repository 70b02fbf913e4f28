"""planfold against its peers on chains of arithmetic, with the same tools and scripted model.

    python -m benchmarks.race [--peers PYTHON] [--only deep] [--unpaced] [--profile]

Exits with 1 if an answer is wrong, or a target is missed on the deep tasks with notes.
"""

import sys

from benchmarks.race.report import average
from benchmarks.race.tasks import greetings, tasks
from benchmarks.race.track import APART, Course, arguments, race

DEEP = range(4, 100)
# By name: the depths of the tasks, and the bytes of notes in each result.
COURSES = {
    "deep": (DEEP, 2048),
    "deep-tiny": (DEEP, 0),
    "depth-3": ([3], 2048),
    "depth-3-tiny": ([3], 0),
    "depth-2": ([2], 2048),
    "depth-2-tiny": ([2], 0),
    "depth-1": ([1], 2048),
    "depth-1-tiny": ([1], 0),
    "greeting": ([], 0),
}
TOKENS_TARGET, TIME_TARGET = 4, 1.8


def course(name, given):
    depths, notes_bytes = COURSES[name]
    desk = "benchmarks.race.tools", {"notes_bytes": notes_bytes, "is_paced": not given.unpaced}
    racers = ["planfold", "create_agent", *APART]
    if not depths:
        return Course(name, greetings(), desk, racers)
    return Course(name, tasks(given.tasks, depths), desk, [*racers, "recipe"])


def main():
    given = arguments(__doc__, COURSES)
    results = race([course(name, given) for name in given.only or COURSES], given)
    if deep := results.get("deep"):

        def lead(measure):
            return average(deep["create_agent"], measure) / average(deep["planfold"], measure)

        is_fast = given.unpaced or lead("seconds") >= TIME_TARGET
        if average(deep["planfold"], "calls") != 2 or lead("tokens") < TOKENS_TARGET or not is_fast:
            sys.exit("\nA target was missed.")


if __name__ == "__main__":
    main()
