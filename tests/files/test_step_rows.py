"""`sql` over the rows that an earlier step gave."""

import pytest

from planfold import Agent, tool
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code

ROWS = [{"kind": "a", "n": 1}, {"kind": "b", "n": 2}, {"kind": "a", "n": 4}]


def bound(query, value):
    return Code(query.replace("@", "__ref0__"), {"__ref0__": value})


def test_a_tools_result_is_joined_with_a_file(shop):
    @tool
    def stock() -> list[dict]:
        return ROWS

    shop.save("raw.csv", "kind,price\na,10\nb,7\n")
    query = "SELECT kind, sum(n * price) AS worth FROM ${s1} JOIN raw USING (kind) GROUP BY ALL"
    plan = [
        {"id": "s1", "tool": "stock", "args": {}},
        {"id": "s2", "tool": "sql", "args": {"query": f"{query} ORDER BY kind"}},
    ]
    run = Agent(tools=[stock], files=shop.folder).run(plan=plan)
    assert run.answer == [{"kind": "a", "worth": 50}, {"kind": "b", "worth": 14}]


@pytest.mark.parametrize(
    ("query", "value", "expected"),
    [
        ("SELECT sum(r.n) FROM (@) AS r", ROWS, [7]),
        ("SELECT sum(@.n) FROM '@'", ROWS, [7]),
        ("SELECT count(*) FROM range(2), @ a JOIN @ b ON a.n = b.n", ROWS, [6]),
        ("WITH w AS (FROM @) SELECT max(n) FROM w", ROWS, [4]),
        ("SELECT sum(n) FROM @", {"count": 3, "items": ROWS}, [7]),
        ("SELECT sum(n) FROM @", '[{"n": 3}]', [3]),
        ("SELECT n FROM @", {"n": 5}, [5]),
        ("SELECT sum(value) FROM @", [1, 2.5], [3.5]),
        ("SELECT who.name FROM @", [{"who": {"name": "Al"}}, {}], ["Al", None]),
        ("SELECT month(day) FROM @", [{"day": "2024-03-01"}], [3]),
        ("SELECT code FROM @", [{"code": "4471"}, {"code": " 007"}], ["4471", " 007"]),
        ("SELECT sum(n) FROM @", [{"n": None}], [None]),
        ("SELECT sum(n) FROM @ WHERE kind = 'a' GROUP BY kind", [], []),
        ("SELECT count(r.n) FROM range(2) LEFT JOIN @ r ON r.n = range", [], [0]),
        ("SELECT extract(year FROM @::DATE)", "2024-03-01", [2024]),
        ("SELECT range FROM range(2) WHERE range IS DISTINCT FROM @", 0, [1]),
        ("SELECT range FROM range(0, @) ORDER BY 1, 1", 2, [0, 1]),
    ],
)
def test_rows_in_any_usual_shape_are_a_table(shop, query, value, expected):
    assert shop.column(bound(query, value)) == expected


def test_names_and_values_stay_data(shop):
    rows = [{'a" FROM x; --': "'); DROP TABLE t; -- $1 __ref0__"}]
    assert shop.sql(bound("SELECT * FROM @", rows)) == rows


def test_numbers_that_came_as_text_are_not_ranked_as_text(shop):
    with pytest.raises(ToolError, match="price is text"):
        shop.sql(bound("SELECT max(price) FROM @", [{"price": "9.5"}, {"price": "10.5"}]))
