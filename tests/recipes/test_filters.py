"""A value inside a filter becomes a parameter like any other."""

import pytest

from planfold.tools.calculate import calculate
from planfold_graphs.plan.references import resolve
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.recipes.parameters import parameters_of, with_parameters
from planfold_graphs.recipes.saved import reliances
from tests.support.shop import call

P = "${params.p}"


def lifted(step, value):
    at, tools = {"p": [f"s.{name}" for name in step["args"]]}, {"calculate": calculate}
    return with_parameters(parse_plan([step]).steps, {"p": value}, at, tools)[0]


@pytest.mark.parametrize(
    ("value", "before", "after"),
    [
        ("sent", "${sent[?sent == 'sent'].sent} sent", "${sent[?sent == 'P'].sent} P"),
        ("sent", '${a[?b == "sent" || b == `"sent"`]}', '${a[?b == "P" || b == P]}'),
        ("it's", "${a[?b == 'it\\'s late']}", "${a[?b == 'P late']}"),
        (0, "${a[?b > 0 && c > `0`] | [0]}", "${a[?b > P && c > P] | [0]}"),
        (
            4471,
            "${a[?b == ${c[?d == '4471'] | [0]}].e4471}",
            "${a[?b == ${c[?d == 'P'] | [0]}].e4471}",
        ),
    ],
)
def test_only_a_filters_literals_are_values(value, before, after):
    steps = lifted(call("s", "t", x=before), value)

    assert steps[0].args == {"x": after.replace("P", P)}
    assert parameters_of(steps) == ["p"]


def test_the_filter_then_follows_the_parameter():
    [step] = lifted(call("s", "t", x="${a[?name == 'Ada'].n}"), "Ada")
    rows = [{"name": "Ada", "n": 1}, {"name": "O'Hara", "n": 2}]

    assert resolve(step.args, {"a": rows, "params": {"p": "O'Hara"}}) == {"x": [2]}


def test_a_filter_in_code_over_a_whole_result():
    steps = lifted(call("s", "calculate", expression="${length(a[?n > 25])} * 25"), 25)
    steps += parse_plan([call("a", "calculate", expression="[]")]).steps

    assert steps[0].args == {"expression": f"${{length(a[?n > {P}])}} * {P}"}
    assert reliances(steps, {"calculate": calculate})["calculate"].fields == []
