"""How sure a score is."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, variance

_Z = NormalDist().inv_cdf(0.975)


def wilson(rate: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval for a rate seen in `count` independent tries."""
    pull = _Z**2 / count
    spread = _Z * math.sqrt(rate * (1 - rate) / count + pull / (4 * count))
    low, high = ((rate + pull / 2 + side * spread) / (1 + pull) for side in (-1, 1))
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def mean_rate(cases: Sequence[Sequence[bool]]) -> tuple[float, tuple[float, float]]:
    """The mean of each case's rate over its trials, and its interval.

    Trials of one case tend to agree, so each counts only as far as they differ. With a single
    case there is nothing but its trials to go by.
    """
    rates = [fmean(trials) for trials in cases]
    rate, runs = fmean(rates), sum(map(len, cases))
    count: float = runs
    if len(cases) > 1 and rate in (0, 1):
        count = len(cases)
    elif len(cases) > 1 and (spread := variance(rates)):
        count = min(runs, max(len(cases), len(cases) * rate * (1 - rate) / spread))
    return rate, wilson(rate, count)


def sign_test(wins: int, losses: int) -> float:
    """The chance of so uneven a split, either way, between two that are equally good."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))
