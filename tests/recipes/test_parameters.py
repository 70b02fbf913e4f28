"""Which places a value takes, and that the plan then means the same with any other."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planfold import Agent
from planfold.formats.yaml_text import read_yaml, write_yaml
from planfold.tools.calculate import calculate
from planfold.tools.files import file_tools
from planfold.tools.python import python
from planfold_graphs.errors import RequestError
from planfold_graphs.plan.references import escape, resolve
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.recipes.parameters import with_parameters
from tests.support.shop import call

P = "${params.p}"
QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def lifted(steps, value, at=None, tools=(calculate, python)):
    known = {tool.name: tool for tool in tools}
    return with_parameters(parse_plan(steps).steps, {"p": value}, {"p": at} if at else {}, known)


@pytest.mark.parametrize(
    ("value", "before", "after"),
    [
        (4471, "4471", P),
        ([1, 2], [1, 2], P),
        (1, [True, 1, "01", 1.0], [True, P, "01", P]),
        ("a ${b}", "a $${b}", P),
        ("Lyon", "Lyon, Lyonnais, lyon or Lyon.", f"{P}, Lyonnais, lyon or {P}."),
        (2026, "2026-01-05, 12026, 2026.5, 2026.", f"2026-01-05, 12026, 2026.5, {P}."),
        ("city", "${s.city} city $${city}", f"${{s.city}} {P} $${{{P}}}"),
    ],
)
def test_a_value_in_an_argument(value, before, after):
    [step], _ = lifted([call("a", "t", x=before)], value)

    assert step.args == {"x": after}


@pytest.mark.parametrize(
    ("value", "before", "after"),
    [
        ("total", "total = 'total'  # the 'total'", f"total = '{P}'  # the 'total'"),
        ("it's", r"'it\'s' + " + '"it\'s"', f"'{P}' + \"{P}\""),
        (19.9, "19.90 * 119.9", f"{P} * 119.9"),
        (5, "x5 - 5 + 0.5", f"x5 - {P} + 0.5"),
        (-5, "${a} -5 * (-5)", f"${{a}} -5 * ({P})"),
    ],
)
def test_in_code_only_literals_are_values(value, before, after):
    [step], _ = lifted([call("a", "python", code=before)], value)

    assert step.args == {"code": after}


def test_a_parameter_in_sql_is_bound_and_never_pasted(tmp_path):
    (tmp_path / "names.csv").write_text("name,n\nO'Brien,1\nnames,2\nx' OR '1'='1,3\n")
    tools = file_tools(tmp_path, cache_folder=tmp_path / ".cache")
    agent = Agent(tools=tools)

    for value, literal, n in (("O'Brien", "'O''Brien'", 1), ("names", "'names'", 2)):
        query = f'SELECT n FROM "names" AS names -- it\'s\nWHERE name = {literal}'
        steps, defaults = lifted([call("q", "sql", query=query)], value, tools=tools)

        assert agent.run(plan=steps, params=defaults).answer == [{"n": n}]
        assert agent.run(plan=steps, params={"p": "x' OR '1'='1"}).answer == [{"n": 3}]


def test_mentions_follow_the_argument_and_stale_notes_go():
    (first, note, check), _ = lifted(
        [
            {**call("a", "t", courier="Kestrel"), "description": "Ask Kestrel", "expect": "A list"},
            {"id": "b", "kind": "llm", "prompt": "Write to Kestrel about ${a}"},
            {"id": "c", "kind": "condition", "if": "${a} == 'Kestrel'"},
        ],
        "Kestrel",
    )

    assert (first.description, first.expect) == (None, "A list")
    assert (note.prompt, check.if_) == (f"Write to {P} about ${{a}}", f"${{a}} == '{P}'")


TWO = [call("a", "t", limit=5, deep={"the days": [5]}), call("b", "calculate", expression="${a}*5")]


@pytest.mark.parametrize(
    ("steps", "value", "at", "said"),
    [
        (TWO, 5, None, r'different names: a.limit, a.deep\["the days"\]\[0\], b.expression'),
        (TWO, 5, "a.limits", r"is not at .*a.limits.* It is at a.limit"),
        ([call("a", "calculate", expression="5 * 5")], 5, None, "more than one part"),
        ([call("a", "t", x="Kestrel")], "kestrel", None, "matches nothing.*Did you mean Kestrel"),
        ([call("a", "t", x=100, y="Paid $100")], 100, None, r"At a.y .* follows a \$"),
    ],
)
def test_it_does_not_guess(steps, value, at, said):
    with pytest.raises(RequestError, match=said):
        lifted(steps, value, at)


def test_named_places_let_two_parameters_have_one_value():
    at = {"days": ['a.deep["the days"][0]', "b.expression"]}
    steps, defaults = with_parameters(
        parse_plan(TWO).steps, {"limit": 5, "days": "5"}, at, {"calculate": calculate}
    )

    assert steps[0].args == {"limit": "${params.limit}", "deep": {"the days": ["${params.days}"]}}
    assert steps[1].args == {"expression": "${a}*${params.days}"}
    assert defaults == {"limit": 5, "days": 5}


@QUICK
@given(*[st.text("ab1 .${}'\\", min_size=size, max_size=6) for size in (0, 1, 0)])
def test_with_its_default_a_text_is_what_it_was(before, value, after):
    text = before + value + after
    try:
        [step], defaults = lifted([call("a", "t", x=escape(text))], value)
    except RequestError:
        return

    assert resolve(step.args, {"params": defaults}) == {"x": text}


TRICKY = ["1e3", "no", "007", "~", "12:30", "2026-01-05", "a\n", " a\nb", "a\x85b", "${a}", "1\n"]
TEXTS = st.text(max_size=8) | st.sampled_from(TRICKY)
VALUES = TEXTS | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none()


@QUICK
@given(st.dictionaries(TEXTS, VALUES | st.lists(VALUES, max_size=3), max_size=4))
def test_yaml_reads_back_as_it_was_written(data):
    assert read_yaml(write_yaml(data)) == data
