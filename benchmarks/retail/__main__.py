"""planfold against its peers on a retail support desk, with the same tools and scripted model.

    python -m benchmarks.retail [--peers PYTHON] [--only plain] [--unpaced] [--profile]

Exits with 1 if a run leaves the database wrong, or the model would use what it was not shown.
"""

from benchmarks.race.track import APART, Course, arguments, race
from benchmarks.retail.tasks import conversations, tasks

# Results are plain dicts, on a new agent's first run or in a day's work; or they declare fields.
# The conversations have plain results, and take four turns each.
COURSES = ("first-run", "plain", "declared", "conversations")
RACERS = ["planfold", "planfold-early", "create_agent", *APART]


def course(name, count):
    desk = "benchmarks.retail.tools", {"has_shapes": name == "declared"}
    if name == "conversations":
        return Course(name, conversations(count), desk, [r for r in RACERS if r not in APART])
    return Course(name, tasks(count), desk, RACERS, starts_anew=name == "first-run")


def main():
    given = arguments(__doc__, COURSES)
    race([course(name, given.tasks) for name in given.only or COURSES], given)


if __name__ == "__main__":
    main()
