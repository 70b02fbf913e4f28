import json
import time
from datetime import datetime
from pathlib import Path

import pytest

from planfold import Client, PlanfoldError
from tests.durability.scene import TOOLS, alter, calls, ready, step, tables_naming
from tests.support.cli import planfold
from tests.support.service import serving, until

DB = "sqlite:///runs.db"
EACH_SECOND, YEARLY = "* * * * * *", "0 9 1 1 *"
NOTE_THE_TIME = ready({"id": "note", "tool": "look", "args": {"name": "${params.due_at}"}})
THREE_YEARS_PASS = "UPDATE schedules SET next_at = next_at - 1100 * 86400"


def once(client, name, condition):
    return until(lambda: condition(found := client.schedule(name)) and found)


def has_run(schedule):
    return schedule.last_run and schedule.last_run.has_ended


def test_a_time_is_skipped_while_the_last_run_is_open(db_url):
    with serving(tools=[TOOLS], db=db_url) as http, Client(http.url) as client:
        client.save_schedule("rent", EACH_SECOND, ready(step("rent", "pay"), approve="writes"))
        waiting = once(client, "rent", lambda found: found.skipped).last_run
        assert [run.id for run in client.runs().runs] == [waiting.id]
        assert waiting.metadata == {"schedule": "rent"}

        client.delete(waiting.id)
        assert tables_naming(db_url, waiting.id) == set()
        assert once(client, "rent", lambda found: found.last_run).last_run.id != waiting.id
        client.delete_schedule("rent")
        assert (client.schedules(), calls()) == ([], [])


def test_after_an_outage_there_is_one_run_and_saving_again_does_not_lose_it(db_url):
    with serving(tools=[TOOLS], db=db_url, has_worker=False) as http, Client(http.url) as client:
        saved = client.save_schedule("yearly", YEARLY, NOTE_THE_TIME, "asia/tokyo")
        alter(db_url, THREE_YEARS_PASS)
        client.save_schedule("yearly", YEARLY, NOTE_THE_TIME, "Asia/Tokyo")
        with serving(tools=[TOOLS], db=db_url):
            later = once(client, "yearly", has_run)

        assert calls() == [f"{saved.next_at.year - 1}-01-01T09:00:00+09:00"]
        assert (later.next_at, later.skipped, later.timezone) == (saved.next_at, 0, "Asia/Tokyo")
        assert client.save_schedule("yearly", EACH_SECOND, NOTE_THE_TIME).next_at < saved.next_at


def test_two_workers_start_one_run_for_each_time(postgres_url, launch):
    workers = [launch(postgres_url, "worker") for _ in range(2)]
    names = [f"s{number}" for number in range(5)]
    with serving(tools=[TOOLS], db=postgres_url, has_worker=False) as http:
        client = Client(http.url)
        for name in names:
            client.save_schedule(name, EACH_SECOND, NOTE_THE_TIME)
        until(lambda: len(calls()) >= 15)
        for name in names:
            client.delete_schedule(name)
        fired = [
            (run.metadata["schedule"], http.get(f"/v1/runs/{run.id}/request").json()["params"])
            for run in client.runs(limit=200).runs
        ]

    assert len({(name, params["due_at"]) for name, params in fired}) == len(fired) >= 15
    assert all('"level": "error"' not in worker.log.read_text() for worker in workers)


def test_recipes_run_with_no_model_and_one_that_is_gone_is_reported():
    with serving(tools=[TOOLS], db=DB) as http, Client(http.url) as client:
        client.save_recipe("dated", plan=NOTE_THE_TIME["plan"])
        for name in ("plain", "gone"):
            client.save_recipe(name, plan=ready(step(name))["plan"])
        for name in ("dated", "plain", "gone"):
            client.save_schedule(name, YEARLY, {"recipe": name})
        client.delete_recipe("gone")
        alter(DB, THREE_YEARS_PASS)

        for name in ("dated", "plain"):
            run = once(client, name, has_run).last_run
            assert (run.status, run.usage.model_calls) == ("completed", 0)
            due_at = http.get(f"/v1/runs/{run.id}/request").json()["params"]["due_at"]
        assert sorted(calls()) == [due_at, "plain"]
        gone = once(client, "gone", lambda found: found.error)
        assert (gone.error.code, gone.last_run) == ("not_found", None)
        assert gone.next_at.timestamp() > time.time()
        assert "planfold_schedules_failing 1" in http.get("/metrics").text
        for command in (["doctor"], ["schedules", "list"]):
            assert "There is no recipe gone" in planfold(*command, "--db", DB).out

        client.save_recipe("gone", plan=ready(step("back"))["plan"])
        alter(DB, THREE_YEARS_PASS)
        assert once(client, "gone", has_run).error is None


def test_a_schedule_is_its_owners_and_stops_with_their_key():
    keys = ["ann:key-of-ann", "bob:key-of-bob"]
    with serving(tools=[TOOLS], db=DB, api_keys=keys) as http:
        ann, bob = Client(http.url, "key-of-ann"), Client(http.url, "key-of-bob")
        ann.save_schedule("mine", YEARLY, NOTE_THE_TIME)
        alter(DB, THREE_YEARS_PASS)
        run = once(ann, "mine", has_run).last_run
        assert ([one.id for one in ann.runs().runs], bob.runs().runs) == ([run.id], [])
        assert (bob.schedules(), http.get("/v1/schedules").status_code) == ([], 401)
        for attempt in (bob.schedule, bob.delete_schedule):
            with pytest.raises(PlanfoldError, match="no schedule mine"):
                attempt("mine")
    with serving(tools=[TOOLS], db=DB, api_keys=keys[1:]) as http:
        alter(DB, THREE_YEARS_PASS)
        until(lambda: "planfold_schedules_failing 1" in http.get("/metrics").text)
    assert len(calls()) == 1


def test_what_could_never_run_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("planfold.store.schedules.MOST_SCHEDULES", 1)
    good = {"cron": YEARLY, "request": NOTE_THE_TIME}
    refusals = {
        "takes no `secrets`": {"request": NOTE_THE_TIME | {"secrets": {"token": "hunter2-42"}}},
        "leave out `params.due_at`": {"request": NOTE_THE_TIME | {"params": {"due_at": "now"}}},
        "no tool lok": {"request": ready(step("a", "lok"))},
        "Did you mean goal": {"request": {"gaol": "Report."}},
        "is too high": {"request": NOTE_THE_TIME | {"limits": {"max_seconds": 10**9}}},
        "100,000 characters": {"request": NOTE_THE_TIME | {"context": "x" * 100_000}},
        "bad minute": {"cron": "60 * * * *"},
        "no time zone 'Mars'": {"timezone": "Mars"},
        "which is the most": {},
    }
    with serving(tools=[TOOLS]) as http:
        assert [http.put("/v1/schedules/a", json=good).status_code for _ in "12"] == [200, 200]
        for said, change in refusals.items():
            response = http.put("/v1/schedules/b", json=good | change)
            assert (response.status_code, said in response.text) == (422, True), response.text
        assert http.get("/v1/schedules/b").status_code == 404


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_command_line(is_remote):
    Path("plan.json").write_text(json.dumps(NOTE_THE_TIME["plan"]))
    with serving(tools=[TOOLS], db=DB) as http:
        place = ["--url", http.url] if is_remote else ["--db", DB, "--tools", TOOLS]
        times = ["--cron", "0 9 * * MON", "--timezone", "Asia/Tokyo"]
        saved = planfold("schedules", "save", "weekly", *times, "--plan", "plan.json", *place)
        assert saved.out.startswith("weekly: At 09:00 on Monday (Asia/Tokyo)"), saved
        assert "09:00:00 JST  0        no run yet" in planfold("schedules", "list", *place).out

        shown = json.loads(planfold("schedules", "show", "weekly", "--json", *place).out)
        assert shown == http.get("/v1/schedules/weekly").json()
        assert planfold("schedules", "delete", "weekly", *place).code == 0
        assert planfold("schedules", "show", "weekly", *place).code == 2


def test_a_restored_backup_does_not_start_a_time_again():
    with serving(tools=[TOOLS], db=DB, has_worker=False) as http:
        http.put("/v1/schedules/rent", json={"cron": YEARLY, "request": ready(step("a", "pay"))})
        alter(DB, THREE_YEARS_PASS)

        assert "1 schedule(s) came due" in planfold("restored", "--db", DB).out
        found = http.get("/v1/schedules/rent").json()

    assert datetime.fromisoformat(found["next_at"]).timestamp() > time.time()
    assert found["error"]["code"] == "restored"
