"""planfold against its peers on a retail support desk, with the same tools and scripted model.

    python -m benchmarks.retail [--peers PYTHON] [--only plain] [--unpaced] [--profile]

Exits with 1 if a run leaves the database wrong, or the model would use what it was not shown.
"""

from benchmarks.race.track import APART, Course, arguments, race
from benchmarks.retail.tasks import tasks

# Results are plain dicts, on a new agent's first run or in a day's work; or they declare fields.
COURSES = ("first-run", "plain", "declared")
RACERS = ["planfold", "planfold-more", "create_agent", *APART]


def course(name, chosen):
    desk = "benchmarks.retail.tools", {"has_shapes": name == "declared"}
    return Course(name, chosen, desk, RACERS, starts_anew=name == "first-run")


def main():
    given = arguments(__doc__, COURSES)
    chosen = tasks(given.tasks)
    race([course(name, chosen) for name in given.only or COURSES], given)


if __name__ == "__main__":
    main()
