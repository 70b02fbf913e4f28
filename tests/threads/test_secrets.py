"""A request's `secrets` reach its tools, and nothing else."""

import os
import signal
from pathlib import Path

from planfold import ToolContext, tool
from tests.durability.forks import forked
from tests.durability.scene import client_of, decide, rows, run_when, whole_stream
from tests.support.model_server import ModelServer
from tests.support.service import model_variables, serving
from tests.support.shop import call, plan

TOKEN = "tok/Zq81+velvet-otter"
SECRETS = {"crm": TOKEN}


@tool
def whoami(context: ToolContext) -> dict:
    """Echoes its token, as a careless API does."""
    return {"header": f"Token {context.secrets['crm']}", "is_right": context.secrets == SECRETS}


@tool
def crash(context: ToolContext) -> None:
    """Raises with its token."""
    raise ValueError(f"{context.secrets} was refused for {context}")


@tool(writes=True)
def save(note: str, context: ToolContext) -> bool:
    """Says whether it had the token."""
    return context.secrets == SECRETS


SAVING = plan(call("save", "save", note="Hi"))


def test_a_secret_survives_a_kill_and_is_nowhere_in_the_clear(db_url, postgres):
    steps = plan(call("me", "whoami"), call("bad", "crash") | {"max_retries": 0}, *SAVING["steps"])
    with ModelServer(plan=[steps, plan()], repair=plan(), answer="Done.") as model:
        variables = model_variables(model) | {"PLANFOLD_LOG_LEVEL": "debug"}
        arguments = "serve", "--port", "0", "--db", db_url, "--tools", __file__
        with forked(*arguments, **variables) as first, client_of(first) as http:
            asked = {"goal": f"Save it, with {TOKEN}", "secrets": SECRETS, "thread_id": "t"}
            run = http.post("/v1/runs/wait", json=asked).json()
            while_open = rows(db_url)
            os.kill(first.pid, signal.SIGKILL)
        with forked(*arguments, **variables) as second, client_of(second) as http:
            decide(http, run["id"], run["waiting_for"][0], "edit", {"note": f"Was {TOKEN}"})
            events = whole_stream(http, run["id"])
            ended = http.get(f"/v1/runs/{run['id']}").json()

    assert ended["steps"]["me"]["output"] == {"header": "Token ***", "is_right": True}
    assert ended["steps"]["save"]["output"] is True and "was refused" in str(events)
    assert len(while_open["secrets"]) == 1 and rows(db_url)["secrets"] == []
    assert "velvet" not in str([model.requests, events, run, ended, while_open, rows(db_url)])
    folders = Path(), Path(os.environ["PLANFOLD_DATA_FOLDER"]), postgres.folder
    files = [path for folder in folders[: 2 + ("postgres" in db_url)] for path in folder.rglob("*")]
    assert first.log.stat().st_size and (folders[1] / "secret.key").stat().st_mode & 0o077 == 0
    assert [path for path in files if path.is_file() and b"velvet" in path.read_bytes()] == []


def test_a_worker_with_another_key_says_so_and_loses_nothing(db_url):
    with serving(tools=[save], db=db_url, secret_key="the first key") as http:
        asked = {"plan": SAVING, "secrets": SECRETS}
        run = http.post("/v1/runs/wait", json=asked).json()
    with serving(tools=[save], db=db_url, secret_key="another key") as http:
        refused = decide(http, run["id"], run["waiting_for"][0], "approve")
    with serving(tools=[save], db=db_url, secret_key="the first key") as http:
        decide(http, run["id"], run["waiting_for"][0], "approve")
        assert run_when(http, run["id"], "completed")["answer"] is True
    assert "the same `secret_key`" in refused.json()["detail"]


def test_a_retry_with_a_fresh_token_gets_its_run_and_bad_requests_do_not_echo_it():
    with serving(tools=[whoami]) as http:

        def post(**fields):
            asked = {"plan": plan(call("me", "whoami")), "secrets": SECRETS, **fields}
            return http.post("/v1/runs/wait", json=asked, headers={"Idempotency-Key": "k"})

        refusals = [post(metadata={"auth": TOKEN}), post(secrets={"crm": [TOKEN]}), post(goal=" ")]
        first, again = post().json(), post(secrets={"crm": "fresh-token"}).json()

    assert first["id"] == again["id"]
    assert all(one.status_code == 422 and "velvet" not in one.text for one in refusals)
