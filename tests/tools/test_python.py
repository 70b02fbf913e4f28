import asyncio

import pytest

from planfold.tools import python as sandbox
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.tool import ToolContext


def run(code):
    return asyncio.run(sandbox.python.run({"code": code}, ToolContext()))


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("total = sum(n * n for n in range(4))\ntotal", 14),
        ("print('a')\nprint('b')", "a\nb"),
        ("print('noise')\n0", 0),
        ("for n in range(2):\n    print(n)", "0\n1"),
        ("x = 1", None),
        ("```python\n1 + 1\n```", 2),
        ("    a = 2\n    a * 2", 4),
        ("{'k': {1: 2}.keys(), 'r': range(2), 's': {3}}", {"k": [1], "r": [0, 1], "s": [3]}),
        ("map(str, [1])", ["1"]),
        ("from decimal import Decimal\nDecimal('0.1') + Decimal('0.2')", 0.3),
        ("import datetime\ndatetime.datetime(2024, 2, 29, 8)", "2024-02-29T08:00:00"),
        ("from collections import Counter\nCounter('aab')", {"a": 2, "b": 1}),
        ("len = type = json = 1\nrange(len)", [0]),
        ("'é€😀'", "é€😀"),
        ("import math, statistics, decimal, datetime, re, json, collections, itertools\n1", 1),
    ],
)
def test_results_are_json_values(code, result):
    assert run(code) == result


def test_references_are_values_and_never_source():
    text = "'); print('ran'); ('"
    values = {"__ref0__": text, "__ref1__": [{"n": -2}]}
    code = Code("[__ref0__, '<__ref0__>', f'{1}__ref0__', __ref1__[0]['n'] ** 2]", values)
    assert run(code) == [text, f"<{text}>", f"1{text}", 4]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("a = 0\n1 / a", "ZeroDivisionError.*\nin: 1 / a$"),
        ("a = 1\nb = (", "SyntaxError on line 2"),
        ("import pandas", "No module named 'pandas'"),
        ("import socket", "No module named 'socket'"),
        ("import os\nos.environ", "not supported"),
        ("'a' * 10**9", "MemoryError"),
        ("'a' * 11 * 2**20", "over 10 MB"),
        ("['a' * 10**6] * 10**5", "MemoryError|time or memory"),
        ("def f():\n    return f()\nf()", "RecursionError"),
        ("2 ** 20000", "4300 digits"),
        ("import time\ntime.sleep(9)\n", "TimeoutError"),
        ("while True:\n    pass", "TimeoutError|time or memory"),
    ],
)
def test_failures_name_their_cause(code, message, monkeypatch):
    if "Timeout" in message:
        monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.3)
    with pytest.raises(ToolError, match=message):
        run(code)


def test_files_are_out_of_reach(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("kept")
    for code in (f"open({str(path)!r}).read()", f"open({str(path)!r}, 'w').write('x')"):
        with pytest.raises(ToolError, match="PermissionError"):
            run(code)
    assert path.read_text() == "kept"


def test_calls_share_nothing():
    run("kept = 1")
    with pytest.raises(ToolError, match="NameError"):
        run("kept")
