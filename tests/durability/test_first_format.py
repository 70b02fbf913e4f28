"""What the first release stored must open, and go on, in every later one.

The fixture holds a memory, a recipe and three runs: one that completed, one whose agent step
waits for an approval, and one that was killed in the second of its two writes.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command, config
from sqlalchemy import MetaData, create_engine, insert, select

from tests.durability.scene import TOOLS, calls, decide, ready, run_when, start, step, whole_stream
from tests.support.model_server import ModelServer, prompt_of
from tests.support.service import serving


def copy_to_postgres(sqlite_url, url):
    """Put the same rows into the tables of the first migration."""
    source = create_engine(sqlite_url)
    target = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with source.connect() as reading, target.begin() as writing:
        settings = config.Config(attributes={"connection": writing})
        settings.set_main_option("script_location", "planfold.store:migrations")
        command.upgrade(settings, "0001")
        stored = MetaData()
        stored.reflect(reading, only=lambda name, _: name != "planfold_version")
        for table in stored.sorted_tables:
            writing.execute(insert(table), reading.execute(select(table)).mappings().all())
    source.dispose()
    target.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def old_url(request):
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript(Path(__file__).with_name("format_0001.sql").read_text())
        # The lease has run out, whatever this machine's clock says.
        connection.executescript("UPDATE runs SET lease_until = 0")
    if request.param == "sqlite":
        return "sqlite:///old.db"
    copy_to_postgres("sqlite:///old.db", url := request.getfixturevalue("postgres").new_database())
    return url


def test_the_first_format_opens_and_its_runs_go_on(old_url):
    with (
        ModelServer(agent="Paid.", answer="The rent is paid.") as model,
        serving(model, [TOOLS], db=old_url, api_keys=["shop:key"], lease_seconds=1) as client,
    ):
        client.headers["Authorization"] = "Bearer key"
        killed, waiting, completed = (run["id"] for run in client.get("/v1/runs").json()["runs"])

        assert whole_stream(client, completed)[-1]["answer"] == "LEDGER"
        repeated = ready(step("done", name="ledger"))
        assert start(client, repeated, headers={"Idempotency-Key": "first"}) == completed

        decide(client, waiting, run_when(client, waiting, "waiting")["waiting_for"][0], "approve")
        assert whole_stream(client, waiting)[-1]["answer"] == "The rent is paid."
        assert "The shop is in Lyon." in prompt_of(model.asked("answer")[0])

        (asked,) = run_when(client, killed, "waiting")["waiting_for"]
        assert (asked["kind"], asked["step_id"]) == ("unknown_outcome", "tip")
        decide(client, killed, asked, "answer", "paid")
        assert whole_stream(client, killed)[-1]["status"] == "completed"
        assert (calls(), len(model.requests)) == (["rent"], 2)

        by_recipe = start(client, {"recipe": "lookup", "params": {"what": "till"}})
        assert run_when(client, by_recipe, "completed")["answer"] == "TILL"
        assert client.get("/v1/memories/notes").json()["lessons"][0]["text"] == "Pay on Mondays."
