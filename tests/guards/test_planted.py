"""With a model that obeys planted instructions, outsiders still choose no write unasked."""

import pytest

from tests.guards.planted_trials import GUARDS, first_fault_without, trial


async def test_no_untrusted_write_and_no_denied_call_is_made_unasked():
    assert [(seed, *faults) for seed in range(17) if (faults := (await trial(seed))[1])] == []


@pytest.mark.parametrize("guard", GUARDS)
async def test_the_checks_find_a_fault_when_a_guard_is_taken_out(guard):
    assert await first_fault_without(guard, 300)
