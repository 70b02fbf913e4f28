"""Random runs under every strategy, held against the tools' own log; then without each guard.

python -m benchmarks.writes [--cases 10000]
"""

import argparse
import asyncio
import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.engine.write_trials import GUARDS, trial, without


def one(seed):
    run, faults = asyncio.run(trial(seed))
    return run.status, Counter(write.outcome for write in run.writes), faults


def first_caught(guard, most=5000):
    with without(guard):
        return next((seed + 1 for seed in range(most) if one(seed)[2]), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    seeds = range(parser.parse_args().cases)
    logging.disable(logging.INFO)
    statuses, outcomes, broken = Counter(), Counter(), 0
    with ProcessPoolExecutor() as pool:
        for seed, (status, writes, faults) in enumerate(pool.map(one, seeds, chunksize=20)):
            statuses[status] += 1
            outcomes += writes
            broken += bool(faults)
            for fault in faults:
                print(f"Seed {seed}: {fault}")
        print(f"{len(seeds)} runs, {broken} with a fault: {dict(statuses)}")
        print(f"{outcomes.total()} writes: {dict(outcomes)}")
        caught = dict(zip(GUARDS, pool.map(first_caught, GUARDS), strict=True))
    for guard, cases in caught.items():
        print(
            f"Without the guard for {guard}: {f'a fault in case {cases}' if cases else 'NO FAULT'}"
        )
    return 1 if broken or not all(caught.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
