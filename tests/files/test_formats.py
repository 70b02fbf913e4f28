import json
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pytest
from openpyxl import Workbook

from planfold_graphs.errors import ToolError


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def database(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_one_query_joins_every_format(shop):
    shop.save("a.csv", "id,a\n1,csv\n")
    shop.save("b.tsv", "id\tb\n1\ttsv\n")
    shop.save("c.json", '[{"id": 1, "c": "json"}]'.encode("utf-16"))
    shop.save("d.jsonl", '{"id": 1, "d": "lines"}\n\n{"id": 2}\n')
    with duckdb.connect() as db:
        db.execute(f"COPY (SELECT 1 id, 'parquet' e) TO '{shop.folder}/e.parquet'")
    workbook(Data=[["id", "f"], [1, "xlsx"]], Empty=[]).save(shop.folder / "f.xlsx")
    database(shop.folder / "x.db", "CREATE TABLE g (id, g); INSERT INTO g VALUES (1, 'sqlite')")
    joins = " ".join(f"JOIN {table} USING (id)" for table in "bcdefg")
    assert shop.rows(f"SELECT * FROM a {joins}") == [
        (1, "csv", "tsv", "json", "lines", "parquet", "xlsx", "sqlite")
    ]


def test_a_workbook_is_read_as_it_looks(shop):
    rows = [
        [None, "Stock"],
        [],
        [None, "region", "code", "weight", "day"],
        [None, "North", 42, 1.234, date(2024, 2, 1)],
        [None, None, 12345, 2, date(2024, 2, 2)],
    ]
    book = workbook(Stock=rows, Sums=[["n"], ["=1+1"]])
    book["Stock"].merge_cells("B4:B5")
    book["Stock"]["C4"].number_format = "00000"
    book.save(shop.folder / "book.xlsx")
    assert shop.rows("FROM book_Stock") == [
        ("North", "00042", 1.234, "2024-02-01"),
        ("North", "12345", 2, "2024-02-02"),
    ]
    with pytest.raises(ToolError, match="formula in A2 has no saved result"):
        shop.sql("FROM book_Sums")


def test_json_keeps_nesting_and_its_dates_are_not_guessed(shop):
    records = [
        {"who": {"name": "Ann"}, "tags": ["a"], "day": "01-02-2024", "n": 1, "at": "2024-03-01"},
        {"who": {"name": "Bob"}, "tags": [], "day": "03-04-2024", "n": "n/a", "at": None},
    ]
    shop.save("t.json", json.dumps({"count": 2, "data": records}))
    assert shop.rows('SELECT who.name, tags, day, n, month("at") FROM t') == [
        ("Ann", ["a"], "01-02-2024", 1, 3),
        ("Bob", [], "03-04-2024", None, None),
    ]


def test_an_array_of_one_record_is_one_row(shop):
    shop.save("t.json", '[{"id": 7, "lines": [{"n": 1}, {"n": 2}]}]')
    assert shop.sql("FROM t") == [{"id": 7, "lines": [{"n": 1}, {"n": 2}]}]


def test_sqlite_values_decide_the_types(shop):
    database(
        shop.folder / "x.sqlite",
        """CREATE TABLE t (n INTEGER, price NUMERIC, note TEXT, data BLOB, zip TEXT);
        INSERT INTO t VALUES (1, 2, '', x'6869', '123'), (1.5, '', NULL, NULL, '456');
        CREATE TABLE unused (n INTEGER);
        CREATE VIEW total AS SELECT sum(n) AS n FROM t;
        CREATE VIEW broken AS SELECT * FROM gone;""",
    )
    assert shop.rows("SELECT n, price, note, decode(data), zip FROM t") == [
        (1, 2, "", "hi", "123"),
        (1.5, None, None, None, "456"),
    ]
    assert shop.column("FROM total UNION ALL FROM unused") == [2.5]


def test_a_live_database_is_followed_and_nothing_is_written_beside_it(shop):
    with closing(sqlite3.connect(shop.folder / "live.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        assert shop.column("FROM t") == [1]
        db.execute("INSERT INTO t VALUES (2)")
        assert shop.column("FROM t") == [1, 2]
    assert shop.column("FROM t") == [1, 2]
    assert [path.name for path in shop.folder.iterdir()] == ["live.db"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.json", '[\n{"a": 1},\n{"a": }]', "line 3 is not valid JSON"),
        ("t.jsonl", '{"a": 1}\n{"a": 2\n', "line [23] is not valid JSON"),
        ("t.xlsx", "a,b", "is not really a .xlsx"),
        ("t.xls", "<html>", "a web page"),
        ("t.xlsb", "a,b", "Save it as XLSX or CSV"),
        ("t.ods", "PK\3\4", "damaged"),
        ("t.csv.gz", "a,b", "Not a gzipped file"),
        ("t.parquet", "a,b", "not a Parquet file"),
        ("t.db", "a,b", "not an SQLite database"),
    ],
)
def test_a_damaged_file_is_named(shop, name, content, cause):
    shop.save(name, content)
    with pytest.raises(ToolError, match=f"{name}.*{cause}"):
        shop.sql("FROM t")


def test_tables_of_one_name_are_told_apart(shop):
    shop.save("2023/sales.csv", "n\n1\n")
    shop.save("2024/sales.csv", "n\n2\n")
    shop.save("it's [new].csv", "n\n3\n")
    shop.save("stock.csv", "n\n4\n")
    database(shop.folder / "erp.db", "CREATE TABLE stock (n); INSERT INTO stock VALUES (5)")
    names = ['"2023_sales"', "'2024/sales.csv'", '"it\'s [new]"', "stock_csv", "erp_stock"]
    assert [shop.column(f"FROM {name}") for name in names] == [[1], [2], [3], [4], [5]]
    with pytest.raises(ToolError, match=r"sales fits 2 tables.*2023_sales.*2024_sales"):
        shop.sql("FROM sales")


def test_numbers_that_json_quotes_are_typed_as_in_csv_and_codes_are_not(shop):
    records = [
        {"price": "9.50", "zip": "12345", "ref": "007", "note": " as is "},
        {"price": "", "zip": "54321", "ref": "120", "note": ""},
    ]
    shop.save("t.json", json.dumps(records))
    assert shop.rows("FROM t") == [(9.5, "12345", "007", " as is "), (None, "54321", "120", "")]


def test_sqlite_keeps_its_collation_and_outlives_a_bad_byte(shop):
    database(
        shop.folder / "x.db",
        """CREATE TABLE t (name TEXT COLLATE NOCASE, exact TEXT);
        INSERT INTO t VALUES ('Ann', 'Ann'), ('Bob', CAST(x'41ff' AS TEXT));""",
    )
    assert shop.column("SELECT exact FROM t WHERE name = 'ANN'") == ["Ann"]
    assert shop.column("SELECT exact FROM t WHERE exact != 'ANN'") == ["Ann", "A\ufffd"]
    assert "exact has bytes that are not UTF-8" in shop.notes[0]
