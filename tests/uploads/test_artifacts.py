import csv
import io
import json
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from planfold import Agent, tool
from planfold.testing import Call, ScriptedModel
from tests.support.cli import planfold
from tests.support.service import events_of, serving
from tests.uploads.calls import QUERY, REPORT, SALES, SUMS, plan, run, step, upload

MAKERS = {"builtin_tools": ["export", "chart"]}
FORMULAS = [
    "=1+1",
    "+SUM(A1)",
    "-2+3",
    "@A1",
    " =1",
    "{=A1}",
    "<r><t>a</t></r>",
    "http://a.example",
]


@pytest.fixture(scope="module")
def make():
    """Gives a file's content and its step's notes, or else the step's error."""
    with Agent(**MAKERS) as agent:

        def make(tool, rows, name, **args):
            steps = plan(step("s", tool, rows="${params.rows}", name=name, **args))
            ended = agent.run(plan=steps, params={"rows": rows})
            if error := ended.steps["s"].error:
                return error.message
            return agent.artifact(ended.id, ended.artifacts[0].name), ended.steps["s"].notes

        yield make


def sheet(content):
    return openpyxl.load_workbook(io.BytesIO(content)).active


def texts(svg):
    return {node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")}


def test_a_workbook_keeps_each_type(make):
    first = {"n": 1.5, "day": "2024-01-31", "at": "2024-01-31T10:00:00+02:00", "code": "007"}
    first |= {"yes": True, "id": 2**60, "old": "1815-06-18", "list": [1, "é"]}
    content, notes = make("export", [first, {"late": 3}], "all.xlsx")
    assert list(sheet(content).values) == [
        (*first, "late"),
        (
            *(1.5, datetime(2024, 1, 31), datetime(2024, 1, 31, 8), "007"),
            *(True, str(2**60), "1815-06-18", '[1, "é"]', None),
        ),
        (*[None] * 8, 3),
    ]
    assert [note.split(",")[0] for note in notes] == ["The times in at are in UTC", "id is text"]


def test_text_never_becomes_a_formula(make):
    rows = [{"=head": text, "n": -5} for text in FORMULAS]
    book, _ = make("export", rows, "a.xlsx")
    assert {(cell.data_type, cell.hyperlink) for cell in sheet(book)["A"]} == {("s", None)}
    read = CalamineWorkbook.from_filelike(io.BytesIO(book)).get_sheet_by_index(0).to_python()
    assert [row[0] for row in read] == ["=head", *FORMULAS]
    text, notes = make("export", rows, "a.csv")
    lines = list(csv.reader(io.StringIO(text.decode())))
    assert lines[:6] == [["'=head", "n"], *([f"'{one}", "-5"] for one in FORMULAS[:5])]
    assert notes[0].startswith("6 cell(s) got a '")
    assert json.loads(make("export", rows, "a.json")[0]) == rows


def test_a_csv_file_opens_rightly_in_any_language(make):
    content, _ = make("export", [{"město": 'Plzeň, "západ"\nx', "n": None}], "a.csv")
    assert content == '\ufeffměsto,n\r\n"Plzeň, ""západ""\nx",\r\n'.encode()


@pytest.mark.parametrize("name", ["none.csv", "none.xlsx", "none.json"])
def test_no_rows_give_an_empty_file_that_says_so(make, name):
    assert make("export", [], name)[1] == ["There were no rows, so the file is empty."]


def test_an_export_is_whole_or_fails(make, tmp_path):
    assert "over 32,767 characters" in make("export", [{"a": "x" * 40_000}], "a.xlsx")
    assert "must end in .xlsx or .csv or .json" in make("export", SUMS, "a.html")
    with Agent(files=tmp_path) as agent:

        def exported(count):
            rows = step("rows", "sql", query=f"FROM range({count})")
            return agent.run(plan=plan(rows, step("e", "export", rows="${rows}", name="a.csv")))

        assert agent.artifact(exported(10_000).id, "a.csv").count(b"\n") == 10_001
        assert (exported(10_001).status, exported(10_001).artifacts) == ("failed", [])


def test_rows_that_a_model_copied_in_part_are_noted():
    @tool
    def numbers() -> list[dict]:
        return [{"n": n} for n in range(500)]

    export = Call("export", {"rows": [{"n": 0}, {"n": 1}], "name": "n.csv"})
    model = ScriptedModel(steps={"a": [Call("numbers"), export, "Done."]})
    with Agent(model, [numbers], **MAKERS) as agent:
        ended = agent.run(
            plan={"steps": [{"id": "a", "kind": "agent", "goal": "Export the numbers"}]}
        )
    assert ended.steps["a"].notes == ["It holds only 2 of the 500 rows of a."]
    assert [(made.name, made.step_id) for made in ended.artifacts] == [("n.csv", "a")]


@pytest.mark.parametrize("kind", ["bar", "line", "scatter", "pie"])
def test_a_chart_has_labelled_axes_and_its_text_as_it_is(make, kind):
    names = ["$5 or $6", "<script>alert(1)</script>", "東京", "القاهرة"]
    rows = [{"place": name, "_sold": at + 1} for at, name in enumerate(names)]
    content, _ = make("chart", rows, "c.svg", kind=kind, x="place", y="_sold")
    shown = texts(content)
    assert {"place", "_sold", "_sold by place"} <= shown
    assert all(any(text.startswith(name) for text in shown) for name in names)


def test_a_picture_names_the_characters_that_no_font_has(make):
    rows = [{"x": "Αθήνα Москва \U00030000", "a": 1, "b": 2}]
    content, notes = make("chart", rows, "c.png", kind="bar", x="x", y=["a", "b"])
    assert content.startswith(b"\x89PNG")
    assert notes[0].startswith("No font here has \U00030000, which")


@pytest.mark.parametrize(
    ("rows", "kind", "cause"),
    [
        ([], "bar", "no rows"),
        ([{"x": 1, "why": 2}], "bar", "no column y"),
        ([{"x": 1, "y": "many"}], "bar", "must hold numbers"),
        ([{"x": 1, "y": 2}, {"x": 1, "y": 3}], "line", "2 rows have the x"),
        ([{"x": 1, "y": -2}], "pie", "negative"),
        ([{"x": n, "y": n} for n in range(201)], "bar", "200 rows, not 201"),
    ],
)
def test_a_chart_that_would_mislead_is_refused(make, rows, kind, cause):
    assert cause in make("chart", rows, "c.svg", kind=kind, x="x", y="y")


def test_an_artifact_is_its_owners_and_is_served_inert():
    picture = step("c", "chart", rows=SUMS, kind="bar", x="country", y="revenue", name="../é:1.svg")
    with serving(api_keys=["ann:a", "bob:b"], output_folder="out", **MAKERS) as client:
        client.headers["Authorization"] = "Bearer a"
        with client.stream("POST", "/v1/runs/stream", json={"plan": plan(picture)}) as response:
            *_, end = events_of(response)
        path = f"/v1/runs/{end['run_id']}"
        got = client.get(f"{path}/artifacts/_._é_1.svg")
        listed = {"name": "_._é_1.svg", "media_type": "image/svg+xml", "step_id": "c"}
        assert end["artifacts"] == [{**listed, "bytes": len(got.content)}]
        assert client.get(path).json()["artifacts"] == end["artifacts"]
        assert got.headers["Content-Disposition"].startswith("attachment")
        assert got.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
        assert client.get(f"{path}/artifacts/other.svg").status_code == 404

        client.headers["Authorization"] = "Bearer b"
        assert client.get(got.url).status_code == 404
        theft = plan(step("w", "write_file", path="a.svg", content=end["answer"]))
        assert "no such artifact" in run(client, plan=theft, approve="none")["error"]["message"]


def test_two_steps_of_a_plan_cannot_share_a_name_and_a_later_stage_replaces():
    def export(id_, n):
        return step(id_, "export", rows=[{"n": n}], name="n.csv")

    model = ScriptedModel(
        plan=[{**plan(export("a", 1)), "more": True}, plan(export("b", 2))], answer="Ok."
    )
    with Agent(model, **MAKERS) as agent:
        clash = agent.run(plan=plan(export("a", 1), {**export("b", 2), "depends_on": ["a"]}))
        assert "a has made another n.csv" in clash.steps["b"].error.message
        assert agent.artifact(clash.id, "n.csv") == b"n\r\n1\r\n"
        staged = agent.run("Export")
        assert [made.step_id for made in staged.artifacts] == ["b"]
        assert agent.artifact(staged.id, "n.csv") == b"n\r\n2\r\n"


@pytest.mark.parametrize("approve", ["writes", "preview"])
def test_a_workbook_that_waits_for_approval_survives_a_restart(db_url, approve):
    with serving(db=db_url, output_folder="out") as client:
        waiting = run(client, plan=REPORT, files=[upload(client)], approve=approve)
    path, [asked] = f"/v1/runs/{waiting['id']}", waiting["waiting_for"]
    with serving(db=db_url, output_folder="out", data_folder="elsewhere") as client:
        decision = {"request_id": asked["request_id"], "decision": "approve"}
        client.post(f"{path}/resume", json=decision)
        with client.stream("GET", f"{path}/events") as response:
            *_, end = events_of(response)
        content = client.get(f"{path}/artifacts/revenue.xlsx").content
    assert (end["status"], end["artifacts"]) == ("completed", waiting["artifacts"])
    assert Path("out/revenue.xlsx").read_bytes() == content
    assert list(sheet(content).values) == [("country", "revenue"), ("France", 12.5), ("Peru", 4)]


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [("a.csv", "${e.name}", "only the name"), ("a.xlsx", "${e}", "same extension as a.csv")],
)
def test_write_file_saves_no_misnamed_artifact(path, content, cause):
    export = step("e", "export", rows=SUMS, name="a.csv")
    steps = plan(export, step("w", "write_file", path=path, content=content))
    with Agent(output_folder="out", **MAKERS) as agent:
        assert cause in agent.run(plan=steps, approve="none").steps["w"].error.message
    assert not Path("out", path).exists()


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_command_line_uploads_and_saves_without_replacing_a_file(is_remote):
    Path("sales.csv").write_bytes(SALES)
    steps = plan(*QUERY["steps"], step("e", "export", rows="${sums}", name="sales.csv"))
    Path("plan.json").write_text(json.dumps(steps))
    with serving() as client:
        where = ["--url", client.url] if is_remote else []
        ran = planfold(
            "run", "--plan", "plan.json", "--file", "sales.csv", "--save", ".", "--json", *where
        )
        assert (ran.code, "Saved sales-2.csv" in ran.err) == (0, True)
        assert (
            planfold("runs", "show", json.loads(ran.out)["id"], "--save", "again", *where).code == 0
        )
    assert Path("sales.csv").read_bytes() == SALES
    saved = b"country,revenue\r\nFrance,12.5\r\nPeru,4.0\r\n"
    assert Path("sales-2.csv").read_bytes() == Path("again/sales.csv").read_bytes() == saved
