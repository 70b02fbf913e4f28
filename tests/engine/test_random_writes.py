"""The promises about writes hold on random runs, and the checks can tell when they do not."""

import pytest

from tests.engine.write_trials import GUARDS, first_fault_without, trial


@pytest.mark.parametrize("first", range(0, 102, 17))
async def test_no_write_is_made_twice_or_unapproved_and_the_run_says_so_truly(first):
    assert [
        (seed, *faults) for seed in range(first, first + 17) if (faults := (await trial(seed))[1])
    ] == []


# benchmarks/writes.py also takes out those whose faults are rare.
_RARE = ("reuse", "dependants", "a repair", "a step owes")


@pytest.mark.parametrize("guard", [guard for guard in GUARDS if not guard.startswith(_RARE)])
async def test_the_checks_find_a_fault_when_a_guard_is_taken_out(guard):
    assert await first_fault_without(guard, 600)
