"""The promises about writes hold on random runs, and the checks can tell when they do not."""

import pytest

from tests.engine.write_trials import GUARDS, trial, without


@pytest.mark.parametrize("first", range(0, 170, 17))
async def test_no_write_is_made_twice_or_unapproved_and_the_run_says_so_truly(first):
    assert [
        (seed, *faults) for seed in range(first, first + 17) if (faults := (await trial(seed))[1])
    ] == []


# benchmarks/writes.py also takes out those whose faults are rare.
@pytest.mark.parametrize("guard", [g for g in GUARDS if not g.startswith(("reuse", "dependants"))])
async def test_the_checks_find_a_fault_when_a_guard_is_taken_out(guard):
    with without(guard):
        for seed in range(600):
            if (await trial(seed))[1]:
                return
    pytest.fail(f"No run broke a promise without the guard for {guard}.")
