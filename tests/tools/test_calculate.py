import pytest

from planfold import Agent
from planfold.tools.calculate import calculate


def calculated(expression, **params):
    step = {"id": "sum", "tool": "calculate", "args": {"expression": expression}}
    with Agent() as agent:
        return agent.run(plan={"steps": [step]}, params=params).steps["sum"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2480 * 17.5 / 100", 434),
        ("0.1 + 0.2", 0.3),
        ("2 * 3^2", 18),
        ("7 // 2 + 7 % 2", 4),
        ("2**64 + 1", 18446744073709551617),
        ("round(sqrt(2), 3)", 1.414),
        ("max(1, 2) + sum([3, 4]) + len('a^b')", 12),
        ("3 > 2", True),
    ],
)
async def test_arithmetic_gives_the_number_that_a_person_expects(expression, value):
    result = await calculate(expression)
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 / 0", "division by zero"),
        ("9 ** 9 ** 9", "too large"),
        ("(-8) ** 0.5", "not a real number"),
        ("sqroot(4)", "Did you mean sqrt"),
        ("'a' * 3", "not a number"),
        ("(1).real", "not allowed"),
        ("2 +", "not a well-formed"),
        ("1,000 + 5", "stray comma"),
        ("2,5 * 2", "stray comma"),
    ],
)
def test_what_has_no_value_fails_once_with_the_cause(expression, cause):
    step = calculated(expression)
    assert (step.status, step.attempts) == ("failed", 1)
    assert cause in step.error.message


def test_a_reference_is_a_value_and_never_source():
    assert calculated("${params.x} ** 2", x=-3).output == 9
    assert calculated("sum(${params.prices}) * 2", prices=[1.5, "2"]).output == 7
    assert "is not a number" in calculated("${params.x} * 2", x="1 + 1").error.message
    assert calculated("${params.x}", x="1 + 1").output == 2
