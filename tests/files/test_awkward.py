"""Files that are easily misread. `awkward/cases.jsonl` says what is right for each."""

import json
import re
from pathlib import Path

import pytest

from planfold import ToolContext
from planfold.tools.files import file_tools
from planfold_graphs.errors import ToolError

FOLDER = Path(__file__).with_name("awkward")
LINES = (FOLDER / "cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = {case["case"]: case for case in map(json.loads, LINES)}


def rows(names, *values):
    return [dict(zip(names.split(","), row, strict=True)) for row in values]


# Where a case says it in words: the rows, a part of the text, or the pattern of a message.
BLOB = {"omitted": "binary data", "bytes": 20000}
RIGHT = {
    "csv-shadows-sqlite-table": re.compile("fits 2 tables.*orders_csv.*shop_Orders"),
    "text-cp1250-czech": "Dodací lhůta je třicet dnů. Zboží lze vrátit do čtrnácti dnů.",
    "text-cp1254-turkish": "Sipariş üç iş günü içinde kargoya verilir. Değişim için",
    "docx-struck-text": "is [struck out: 90] 30 days.\n[struck out: A late fee of 50 applies.]",
    "docx-superscript": "The limit is 10^2 units a day.\nThe fee is 250^1 a year.",
    "docx-merged-cells": "Size | Net | Gross\nCrate | Large | 40 | 48\nDelivery |  | 15 | 18",
    "pdf-debit-credit": "Debit | Credit\n2024-03-01 | Entry 101 | 120.00 |\n"
    "2024-03-04 | Entry 102 |  | 300.00\n2024-03-09 | Entry 103 | 45.50 |",
    "html-rowspan": "North | Standard | 5\nNorth | Express | 12",
    "eml-base64": "The warehouse is closed on 14 June for stocktaking.",
    "xlsx-mixed-currencies": re.compile(r"amount is text: it mixes \$ and ¥ and €"),
    "csv-no-header-all-text": [{"n": 4}],
    "xlsx-escaped-return": [{"address": "Unit 4\nMill Road"}],
    "xlsx-long-durations": rows("job,duration", ("Curing", 49), ("Drying", 26.5), ("Mixing", 8.25)),
    "xlsx-two-row-header": rows(
        "Region,Plan Units,Plan Value,Actual Units,Actual Value",
        ("North", 10, 100, 12, 130),
        ("South", 20, 200, 18, 170),
    ),
    "xlsx-two-row-header-of-years": rows(
        "Region,Sales 2023,Sales 2024,Costs 2023,Costs 2024",
        ("North", 10, 12, 7, 8),
        ("South", 20, 18, 11, 9),
    ),
    "pptx": "The new depot opens on 6 May.\n\n[Slide 2]\nBudget\nFitting it out costs 48,000.",
    "csv-cp1250": rows("towar,opis,ilość", ("Stół", "Duży stół z jasnego drewna dębowego", 4)),
    "xlsx-stacked-tables": re.compile("fits 2 tables.*report_1.*report_2"),
    "csv-gz": [{"total": 21}],
    "csv-gz-read": "item,quantity\nDesk,4\n",
    "epub": re.compile("EPUB cannot be read. Save it as PDF"),
    "search-beside-unreadable-file": [],
    "sqlite-blob": rows("id,name,photo", (1, "Desk", BLOB), (2, "Lamp", BLOB), (3, "Chair", BLOB)),
}
NOTED = {
    "xlsx-merged-amount": "merged over rows",
    "total-row-in-german": "Gesamtergebnis 150,50",
    "csv-cp1250": "guessed to be Windows-1250",
    "csv-no-header-all-text": "no header row",
    "xlsx-long-durations": "in hours",
    "search-beside-unreadable-file": "slides.pptx",
}


@pytest.mark.parametrize("name", CASES)
def test_an_awkward_file_gives_the_right_result(name, tmp_path):
    case, context = CASES[name], ToolContext()
    tools = {tool.name: tool for tool in file_tools(FOLDER / name, cache_folder=tmp_path)}
    right = RIGHT.get(name, case["right"])
    if isinstance(right, re.Pattern):
        with pytest.raises(ToolError, match=right):
            tools[case["tool"]](**case["args"])
        return
    result = tools[case["tool"]](**case["args"], context=context)
    if isinstance(right, str):
        assert right in (result[0] if isinstance(result, list) else result)["text"]
    else:
        assert result == right
    if name in NOTED:
        assert NOTED[name] in " ".join(context.notes)
