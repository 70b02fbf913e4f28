"""A few seeds of the crash benchmark, with a short lease."""

import pytest

from benchmarks.crash import trial
from tests.durability.forks import forked


@pytest.mark.slow
@pytest.mark.parametrize(
    ("db_url", "seed"), [("sqlite", 1), ("sqlite", 2), ("postgres", 3)], indirect=["db_url"]
)
def test_kills_at_random_moments_lose_nothing_and_repeat_no_write(db_url, seed):
    # On Postgres there is a second worker, which must not take a busy one for dead.
    lease = 1 if db_url.startswith("sqlite") else 3
    figures = trial(db_url, seed=seed, kills=2, lease=lease, launch=forked)
    assert figures["faults"] == {}
    assert figures["runs"] >= 10
    assert len(figures["reworded writes put to a person"]) == 4
