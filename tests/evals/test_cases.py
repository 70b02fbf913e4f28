import json
from pathlib import Path

import pytest

from planfold.evals.cases import read_cases
from planfold_graphs.errors import RequestError

ROWS = [
    {"goal": "Où est le dépôt?", "expected": "Lyon"},
    {"id": 7, "goal": "How many?", "expected": 0},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def read(content):
    Path("cases.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(Path("cases.jsonl"))


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\r\n\r\n".join(["", *LINES, ""]).encode("utf-8-sig"),
        "\n".join(LINES).encode("utf-16"),
        "\n".join(LINES).encode("cp1252"),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps({**row, "context": None}, indent=2) for row in ROWS),
    ],
)
def test_cases_are_read_however_they_were_saved(content):
    assert [(case.id, case.request, case.expected) for case in read(content)] == [
        ("1", {"goal": "Où est le dépôt?"}, "Lyon"),
        ("7", {"goal": "How many?"}, 0),
    ]


def test_a_document_without_an_extension_is_text():
    [case] = read(json.dumps({**ROWS[0], "documents": {"Mr. Fix-It": "a", "b.csv": "b"}}))
    assert case.documents == {"Mr. Fix-It.txt": "a", "b.csv": "b"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"goal": "a", "expected": 1,}', "not valid JSON"),
        ('{"goal": "a", "expected": NaN}', "NaN is not a JSON value"),
        ('{"goal": "a", "expected": 1, "expected": 2}', "`expected` is given twice"),
        ('"a"', "A case is an object"),
        ('{"goal": "a"}', "`expected`"),
        ('{"goal": "a", "expected": " ? "}', "no answer can be checked"),
        ('{"goal": "a", "expected": 1, "also": [""]}', "no answer can be checked"),
        ('{"goal": "a", "stop_reason": "budget"}', "needs_input"),
        ('{"expected": 1}', "a `goal`"),
        ('{"question": "a", "expected": 1}', "Call it `goal`"),
        ('{"goal": "a", "expectd": 1}', "Did you mean expected"),
        ('{"goal": "a", "expected": 1, "level": 2}', "under `metadata`"),
        ('{"goal": "a", "expected": 1, "strategy": "rewoo"}', "--strategy"),
        ('{"goal": "a", "expected": 1, "limits": {"max_steps": 0}}', "limits.max_steps"),
        ('{"goal": "a", "expected": 1, "documents": {"../a.md": ""}}', "not a plain file name"),
        ('{"goal": "a", "expected": 1, "documents": {"A": "", "a.txt": ""}}', "two of them"),
        ('{"goal": "a", "expected": 1, "id": 1}', "has the id 1 too"),
    ],
)
def test_a_bad_case_is_named_by_its_line(line, cause):
    with pytest.raises(RequestError) as raised:
        read(f"{LINES[0]}\n\n{line}\n")
    assert "cases.jsonl, line 3: " in str(raised.value)
    assert cause in str(raised.value)


def test_an_empty_file_is_refused():
    with pytest.raises(RequestError, match="has no cases"):
        read("\n")
