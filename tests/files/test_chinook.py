"""Questions about the Chinook sample shop, as ready plans, over its CSV files and its database."""

import re
import shutil

import pytest

import planfold
from planfold.tools.files import file_tools
from tests.support.data import data_path, data_rows


def in_duckdb(query):
    """SQLite's dialect has dates as text, truth as a number, and columns left out of GROUP BY."""
    query = re.sub(r"InvoiceDate", "CAST(InvoiceDate AS VARCHAR)", query)
    query = re.sub(r"\*(\([\w.]+='\w+'\))", r"*CAST(\1 AS INTEGER)", query)
    return re.sub(r"group by ([\w.]+Id) order", r"group by \1, 1 order", query)


@pytest.fixture(params=["csv", "sqlite"])
def agent(request, tmp_path):
    folder = data_path("chinook/csv")
    if request.param == "sqlite":
        folder = tmp_path / "shop"
        folder.mkdir()
        shutil.copyfile(data_path("chinook/chinook.sqlite"), folder / "chinook.sqlite")
    return planfold.Agent(tools=file_tools(folder, cache_folder=tmp_path / "cache"))


def step(name, query):
    return {"id": name, "tool": "sql", "args": {"query": query}}


def test_every_question_gets_its_answer(agent):
    questions = data_rows("chinook/questions.jsonl")
    answers = {}
    for question in questions:
        run = agent.run(plan={"steps": [step("q", in_duckdb(question["sql"]))]})
        assert run.status == "completed", (question["id"], run.steps)
        [row] = run.answer
        [answers[question["id"]]] = row.values()
    assert len(answers) == 20
    assert answers == pytest.approx({question["id"]: question["answer"] for question in questions})


def test_one_query_uses_the_rows_of_another(agent):
    steps = [
        step(
            "jazz", "SELECT TrackId FROM Track JOIN Genre g USING (GenreId) WHERE g.Name = 'Jazz'"
        ),
        step(
            "buyers",
            "SELECT count(DISTINCT CustomerId) AS n FROM InvoiceLine JOIN Invoice "
            "USING (InvoiceId) WHERE TrackId IN (${jazz})",
        ),
    ]
    assert agent.run(plan={"steps": steps}).answer == [{"n": 32}]
