import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest

from planfold.tools.files.tables import briefing as briefings
from planfold.tools.files.tables import copies
from planfold.tools.files.tables.sql import results
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.tool import ToolContext

PEOPLE = "id,name,born\n1,Zoë,1990-01-05\n2,O'Neil,1985-07-01\n3,Al,2001-03-09\n"


@pytest.fixture(autouse=True)
def people(shop):
    shop.save("people.csv", PEOPLE)


@pytest.mark.parametrize(
    ("condition", "value", "ids"),
    [
        ("id = @", 2, [2]),
        ("id > @", [{"n": 2}], [3]),
        ("id -@ = 3", -1, [2]),
        ("name = @", "O'Neil", [2]),
        ("name = '@'", "x' OR '1' = '1", []),
        ('name = "@"', "Al", [3]),
        ("name = $$@$$", "Al", [3]),
        ("name LIKE 'O''%@%'", "ei", [2]),
        ("name != 'ë' AND name = E'@'", "Zoë", [1]),
        ("id IN (@)", [1, "3"], [1, 3]),
        ("id IN @", [{"id": 1}, {"id": 2}], [1, 2]),
        ("name IN ('@')", ["Al", "O'Neil"], [2, 3]),
        ("id IN (3, @)", [1], [1, 3]),
        ("id IN (@)", 2, [2]),
        ("id IN (@)", [], []),
        ("name NOT IN (@)", [], [1, 2, 3]),
        ("id IN (SELECT unnest(@))", [2], [2]),
        ("born > DATE '@'", "2000-01-01", [3]),
        ("born + INTERVAL @ YEAR < '2000-01-01'", 10, [2]),
        ("born + INTERVAL '@ years' < '2000-01-01'", 10, [2]),
        ("id = 1 -- it's @\n OR /* ' @ */ id = 2", "\n OR true", [1, 2]),
    ],
)
async def test_a_reference_is_bound_as_a_value(shop, condition, value, ids):
    source = f"SELECT id FROM people WHERE {condition} ORDER BY id;".replace("@", "__ref0__")
    rows = await shop.tools["sql"].run({"query": Code(source, {"__ref0__": value})}, ToolContext())
    assert [row["id"] for row in rows] == ids


@pytest.mark.parametrize(
    ("source", "value", "cause"),
    [
        ('SELECT "__ref0__" FROM people', "name", "is a value"),
        ("SELECT * FROM __ref0__", "people", "is a value"),
        ("FROM people WHERE id IN (__ref0__)", [{"id": 1, "name": "Al"}], "Select one column"),
    ],
)
def test_a_reference_that_cannot_be_a_value_is_explained(shop, source, value, cause):
    with pytest.raises(ToolError, match=cause):
        shop.sql(Code(source, {"__ref0__": value}))


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM people",
        "SELECT 1; SELECT 2",
        "COPY people TO '{shop}/people.csv'",
        "WITH x AS (COPY people TO '{base}/copy.csv') SELECT 1",
        "ATTACH '{base}/new.db'",
        "SET enable_external_access = true",
        "FROM read_csv('{base}/other.csv')",
        "FROM '{base}/other.csv'",
        "FROM '../other.csv'",
        "FROM linked",
        "FROM '{shop}/.hidden.csv'",
        "SELECT (SELECT content FROM read_text('{base}/other.csv'))",
        "FROM glob('{base}/*')",
    ],
)
def test_a_query_only_reads_the_tables(shop, tmp_path, statement):
    (tmp_path / "other.csv").write_text("a\nprivate\n")
    (shop.folder / "linked.csv").symlink_to(tmp_path / "other.csv")
    shop.save(".hidden.csv", "a\nprivate\n")
    with pytest.raises(ToolError, match=r"read-only|not available|by path|no table"):
        shop.sql(statement.format(base=tmp_path, shop=shop.folder))
    assert {path.name for path in tmp_path.iterdir()} <= {"shop", "cache", "other.csv"}
    assert (shop.folder / "people.csv").read_bytes() == PEOPLE.encode()


def test_results_are_plain_json(shop):
    rows = shop.sql("SELECT 1.50 a, [2.5] a, sum(id) b, min(born) c, 'nan'::DOUBLE d FROM people")
    assert rows == [{"a": 1.5, "a_2": [2.5], "b": 6, "c": "1985-07-01", "d": None}]


def test_a_result_over_a_cap_fails_whole(shop):
    assert len(shop.sql(f"FROM range({results.MAX_ROWS})")) == results.MAX_ROWS
    with pytest.raises(ToolError, match="over 10000 rows"):
        shop.sql(f"FROM range({results.MAX_ROWS + 1})")
    with pytest.raises(ToolError, match="over 5 MB"):
        shop.sql("SELECT repeat('x', 10000) FROM range(1000)")


def test_a_slow_query_is_stopped(shop, monkeypatch):
    monkeypatch.setattr(results, "MAX_SECONDS", 0.2)
    with pytest.raises(ToolError, match=r"stopped after 0\.2 s"):
        shop.sql("SELECT sum(hash(range)) FROM range(1000000000000)")


def test_a_wrong_name_gets_the_right_one(shop):
    with pytest.raises(ToolError, match="Did you mean people"):
        shop.sql("FROM peple")
    with pytest.raises(ToolError, match='"name"'):
        shop.sql("SELECT nam FROM people")


def test_tables_follow_their_files_and_survive_a_cleared_cache(shop):
    assert shop.column("SELECT count(*) FROM people") == [3]
    shop.save("people.csv", PEOPLE + "4,Eve,2002-02-02\n")
    assert shop.column("SELECT count(*) FROM people") == [4]
    shutil.rmtree(shop.cache)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(shop.column, ["SELECT max(id) FROM people"] * 6)) == [[4]] * 6
    (shop.folder / "people.csv").unlink()
    with pytest.raises(ToolError, match="no table people"):
        shop.sql("FROM people")


def test_a_busy_machine_gives_the_same_briefing(shop, monkeypatch):
    for number in range(11):
        shop.save(f"t{number}.csv", f"c{number}\n1\n")
    clock = count(step=60)
    monkeypatch.setattr(copies, "time", SimpleNamespace(time=time.time, monotonic=clock.__next__))
    briefing = shop.briefing()
    assert [n for n in range(11) if f"t{n}(c{n} BIGINT)" not in briefing] == []


def test_large_files_past_the_allowance_are_named_until_they_are_read(shop, monkeypatch):
    monkeypatch.setattr(briefings, "_BRIEFING_BYTES", 100)
    monkeypatch.setattr(briefings, "SMALL_FILE", 100)
    for name in "ab":
        shop.save(f"{name}.csv", "n\n" + "1\n" * 100)
    briefing = shop.briefing()
    assert "a(n BIGINT)" in briefing and "people(id" in briefing
    assert briefing.endswith("DESCRIBE name shows: b")
    shop.sql("DESCRIBE b")
    assert "b(n BIGINT)" in shop.briefing()


def test_the_briefing_is_bounded_and_says_how_to_see_the_rest(shop, monkeypatch):
    monkeypatch.setattr(briefings, "BRIEFING_CHARS", 800)
    for number in range(300):
        shop.save(f"t{number}.csv", ",".join(f"long_column_name_{c}" for c in "abcdefgh"))
    briefing = shop.briefing()
    assert len(briefing) <= 800
    assert "people(id BIGINT, name VARCHAR, born DATE) 3 rows" in briefing
    assert "more (SHOW TABLES)" in briefing
    assert len(shop.sql("DESCRIBE t299")) == 8
    assert len(shop.sql("SHOW TABLES")) == 301


def test_an_interval_keeps_its_months(shop):
    selected = """interval 1 year, age(DATE '2024-02-02', DATE '2023-01-01'), -interval 90 minute,
        [interval '1.5 seconds'], {'INTERVAL': interval 0 day}, MAP {'k': interval 2 day}"""
    assert shop.rows(f"SELECT {selected}; -- the end") == [
        ("P1Y", "P1Y1M1D", "-PT1H30M", ["PT1.5S"], {"INTERVAL": "PT0S"}, {"k": "P2D"})
    ]
    assert shop.column("SELECT to_years(id) FROM people ORDER BY born") == ["P2Y", "P1Y", "P3Y"]
