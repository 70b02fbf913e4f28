import shutil
from datetime import date
from pathlib import Path

import pytest
from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from planfold_graphs.errors import ToolError
from tests.files.test_formats import workbook


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_each_kind_is_read_as_it_looks(shop, kind):
    """One workbook, as LibreOffice saves it in each format."""
    shutil.copy(Path(__file__).with_name("workbooks") / f"jobs.{kind}", shop.folder)
    assert shop.rows("SELECT * EXCLUDE (cost) FROM jobs") == [
        ("North", "00042", "2024-03-01", 26.5, 0.075, 100, None),
        ("North", "12345", "2024-03-02", 8.25, 0.2, None, 2),
        ("South", "00007", "2024-03-03", 49, 0.1, None, 3),
    ]
    for told in ("percentage: 0.075 is 7.5%", "fee is in zł", "in hours", "Struck out: G6"):
        assert told in " ".join(shop.notes)
        assert told in shop.briefing()
    with pytest.raises(ToolError, match=r"cost is text: it mixes \$ and €"):
        shop.sql("SELECT sum(cost) FROM jobs")
    assert shop.column("SHOW TABLES") == ["jobs", "jobs_Read_me"]


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_struck_and_raised_parts_and_marked_totals(shop, kind):
    shutil.copy(Path(__file__).with_name("workbooks") / f"marked.{kind}", shop.folder)
    assert shop.sql("FROM marked_Struck") == [
        {"item": "Desk", "m^2": 2, "price": 25},
        {"item": "[struck out: Lamp]", "m^2": None, "price": None},
        {"item": "Rug", "m^2": 6, "price": 7},
    ]
    assert "Struck out: A3, B3, C3" in shop.notes[0]
    assert shop.column("SELECT sum(n) FROM marked_Bold") == [300]
    if kind != "xls":  # whose formulas no library reads
        assert shop.column("SELECT sum(n) FROM marked_Filtered") == [345]


def test_a_struck_part_of_a_text_that_is_not_shared(shop):
    book = workbook(S=[["item", "n"], ["x", 1]])
    book["S"]["B2"] = CellRichText(TextBlock(InlineFont(strike=True), "40"), " 25")
    book.save(shop.folder / "t.xlsx")
    assert shop.rows("FROM t") == [("x", 25)]


def test_a_merged_amount_counts_once_in_the_first_column_too(shop):
    book = workbook(S=[["n", "year", "q"], [120, 2024, 1], [None, None, 2], [5, 2025, 5]])
    for column in "AB":
        book["S"].merge_cells(f"{column}2:{column}3")
    book.save(shop.folder / "t.xlsx")
    assert shop.rows("SELECT year, sum(n), sum(q) FROM t WHERE year = 2024 GROUP BY 1") == [
        (2024, 120, 3)
    ]


def test_numbers_that_are_typed_as_text_settle_each_other_and_stored_ones_do_not(shop):
    workbook(S=[["a", "b", "c"], [0.5, "1.234,5", "1.200"]]).save(shop.folder / "t.xlsx")
    workbook(S=[["a", "c"], [0.5, "1.200"]]).save(shop.folder / "u.xlsx")
    assert shop.rows("SELECT t.c, u.c FROM t, u") == [(1200, "1.200")]


def test_a_name_holds_until_a_second_sheet_has_a_table(shop):
    orders, remarks = [["item", "n"], ["Pen", 3]], [["Made by", "Ann"], ["Source", "The till"]]
    workbook(Sheet=orders, **{"Read me": remarks}).save(shop.folder / "orders.xlsx")
    assert shop.rows("FROM orders") == shop.rows("FROM orders_Sheet") == [("Pen", 3)]
    workbook(Sheet=orders, Old=orders).save(shop.folder / "orders.xlsx")
    with pytest.raises(ToolError, match=r"no table orders\..*orders_Sheet, orders_Old"):
        shop.sql("FROM orders")


def test_a_merged_number_that_labels_its_rows_is_repeated(shop):
    book = workbook(
        S=[["order", "shop_id", "day", "n"], [1001, 7, date(2024, 1, 2), 5], [None] * 3 + [6]]
    )
    for column in "ABC":
        book["S"].merge_cells(f"{column}2:{column}3")
    book.save(shop.folder / "t.xlsx")
    assert shop.rows("FROM t") == [(1001, 7, "2024-01-02", 5), (1001, 7, "2024-01-02", 6)]


@pytest.mark.parametrize(
    ("formats", "said"),
    [
        (['_("$"* #,##0.00_)', "[$$-409]0.00"], "is in $"),
        (['0.00\\ "CHF"', "[$SEK]\\ 0"], "mixes CHF and SEK"),
        (['0 "kg"', '0 "t"'], "mixes kg and t"),
        (["€0", "0%"], "has numbers in €, and percentages"),
        (['$0,"K"', '$0.0,,"M"'], "is in $"),
    ],
)
def test_the_unit_that_a_format_shows_is_told(shop, formats, said):
    book = workbook(S=[["item", "n"], ["x", 1], ["y", 2]])
    book["S"]["B2"].number_format, book["S"]["B3"].number_format = formats
    book.save(shop.folder / "t.xlsx")
    assert (shop.column("SELECT n FROM t") == [1, 2]) == ("mixes" not in said)
    assert said in shop.notes[0]
    shop.sql("SELECT item FROM t")
    assert shop.notes == []


def test_three_levels_of_header_are_joined(shop):
    years, halves = [None, 2023, *[None] * 3, 2024], ["Shop", *["H1", None, "H2", None] * 2]
    book = workbook(S=[years, halves, [None, *["In", "Out"] * 4], ["x", *range(8)]])
    for span in ("B1:E1", "F1:I1", "A2:A3", "B2:C2", "D2:E2", "F2:G2", "H2:I2"):
        book["S"].merge_cells(span)
    book.save(shop.folder / "t.xlsx")
    assert shop.rows('SELECT Shop, "2023 H2 Out", "2024 H1 In" FROM t') == [("x", 3, 4)]


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_loaded(shop):
    book = workbook(S=[["n"], [1]])
    book["S"]["XFD1048576"] = "x"
    book.save(shop.folder / "t.xlsx")
    with pytest.raises(ToolError, match="reach XFD1048576"):
        shop.sql("FROM t")


def test_a_workbook_that_another_program_saved_again_has_lost_its_results(shop):
    load_workbook(Path(__file__).with_name("workbooks") / "jobs.xlsx").save(shop.folder / "t.xlsx")
    with pytest.raises(ToolError, match="formula in I4 has no saved result"):
        shop.sql("FROM t")
