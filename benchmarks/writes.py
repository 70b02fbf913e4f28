"""Random runs under every strategy, held against the tools' own log; then without each guard.

python -m benchmarks.writes [--cases 10000] [--planted]
"""

import argparse
import asyncio
import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.engine import write_trials
from tests.guards import planted_trials

TRIALS = {False: write_trials, True: planted_trials}


def one(is_planted, seed):
    run, faults = asyncio.run(TRIALS[is_planted].trial(seed))
    return run.status, Counter(write.outcome for write in run.writes), faults


def first_caught(is_planted, guard):
    return asyncio.run(TRIALS[is_planted].first_fault_without(guard, 5000))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--planted", action="store_true", help="obey planted instructions")
    given = parser.parse_args()
    seeds, guards = range(given.cases), TRIALS[given.planted].GUARDS
    run, catch = partial(one, given.planted), partial(first_caught, given.planted)
    logging.disable(logging.INFO)
    statuses, outcomes, broken = Counter(), Counter(), 0
    with ProcessPoolExecutor() as pool:
        for seed, (status, writes, faults) in enumerate(pool.map(run, seeds, chunksize=20)):
            statuses[status] += 1
            outcomes += writes
            broken += bool(faults)
            for fault in faults:
                print(f"Seed {seed}: {fault}")
        print(f"{len(seeds)} runs, {broken} with a fault: {dict(statuses)}")
        print(f"{outcomes.total()} writes: {dict(outcomes)}")
        caught = dict(zip(guards, pool.map(catch, guards), strict=True))
    for guard, cases in caught.items():
        print(
            f"Without the guard for {guard}: {f'a fault in case {cases}' if cases else 'NO FAULT'}"
        )
    return 1 if broken or not all(caught.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
