"""What these tests say and see: plans over `tools.py`, its gates, and a service's runs."""

from pathlib import Path

import httpx2
from sqlalchemy import create_engine, inspect, text

from tests.support.service import PATIENCE, events_of, until

TOOLS = str(Path(__file__).with_name("tools.py"))


def step(name, /, tool="look", after=(), **args):
    """A step whose call is noted under its id. With `held=True` it lasts until `let_go`."""
    return {"id": name, "tool": tool, "args": {"name": name, **args}, "depends_on": list(after)}


def ready(*steps, **fields):
    return {"plan": {"steps": list(steps)}, "approve": "none", **fields}


def calls():
    return Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []


def called(*names):
    until(lambda: set(names) <= {call.split()[0] for call in calls()})


def let_go(*names):
    for name in names:
        Path(f"{name}.open").touch()


def client_of(process):
    return httpx2.Client(base_url=process.url, timeout=PATIENCE, trust_env=False)


def start(client, request, **options):
    response = client.post("/v1/runs", json=request, **options)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def run_when(client, run_id, condition):
    """The run, once it has the status `condition`, or once that function is true of it."""

    def reached():
        run = client.get(f"/v1/runs/{run_id}").json()
        if condition(run) if callable(condition) else run["status"] == condition:
            return run
        assert not run["finished_at"], run
        return None

    return until(reached)


def decide(client, run_id, asked, decision, value=None):
    said = {"request_id": asked["request_id"], "decision": decision, "value": value}
    return client.post(f"/v1/runs/{run_id}/resume", json=said)


def whole_stream(client, run_id):
    """Every event of a run, checked to have no gap and one ending."""
    with client.stream("GET", f"/v1/runs/{run_id}/events") as response:
        events = list(events_of(response))
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event for event in events if event["type"] == "run.finished"] == events[-1:]
    return events


def rows(db_url):
    """Every row of every table in every schema, as text, by table."""
    engine = create_engine(db_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        catalog = inspect(connection)
        found = {
            # A row's own text leaves out the middle of a long value.
            table: [
                str(tuple(row))
                for row in connection.execute(text(f'SELECT * FROM {schema}."{table}"'))
            ]
            for schema in set(catalog.get_schema_names()) - {"information_schema"}
            for table in catalog.get_table_names(schema)
        }
    engine.dispose()
    return found


def tables_naming(db_url, run_id):
    return {table for table, found in rows(db_url).items() if any(run_id in r for r in found)}


def alter(db_url, statement):
    """Change rows behind the service's back, as the passing of time would."""
    engine = create_engine(db_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.execute(text(statement))
    engine.dispose()
