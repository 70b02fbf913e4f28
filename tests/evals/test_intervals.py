import random

import pytest

from planfold.evals.intervals import mean_rate, sign_test, wilson


@pytest.mark.parametrize(
    ("right", "count", "interval"),
    [(5, 10, (0.2366, 0.7634)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))],
)
def test_wilson_intervals(right, count, interval):
    assert wilson(right / count, count) == pytest.approx(interval, abs=1e-4)


def test_repeating_the_same_answers_does_not_narrow_the_interval():
    for once in ([[True], [False], [True], [True]], [[True], [True]]):
        assert mean_rate([trials * 50 for trials in once]) == mean_rate(once)


def test_the_trials_of_a_single_case_all_count():
    assert mean_rate([[True, False] * 50]) == (0.5, wilson(0.5, 100))


@pytest.mark.parametrize("trials", [1, 5])
def test_the_interval_holds_the_truth_about_19_times_in_20(trials):
    rng, held = random.Random(trials), 0
    for _ in range(400):
        # Cases differ in how hard they are, around a mean of 0.25.
        chances = [rng.betavariate(0.5, 1.5) for _ in range(30)]
        _, (low, high) = mean_rate([[rng.random() < p for _ in range(trials)] for p in chances])
        held += low <= 0.25 <= high
    assert 0.92 <= held / 400 <= 0.98


def test_the_sign_test_is_two_sided():
    assert sign_test(6, 0) == sign_test(0, 6) == 2 / 64
    assert sign_test(8, 2) == 112 / 1024
    assert sign_test(0, 0) == sign_test(3000, 3000) == 1
