import json
import time
from pathlib import Path

import pytest

from planfold import Client, tool
from tests.durability.scene import (
    TOOLS,
    alter,
    client_of,
    decide,
    ready,
    rows,
    run_when,
    start,
    step,
    tables_naming,
    whole_stream,
)
from tests.support.cli import planfold
from tests.support.receiver import SECRET, Receiver
from tests.support.service import serving, until

DB = "sqlite:///runs.db"
LOOK = ready(step("a"))


def configure(**webhook):
    lines = (f"{name} = {json.dumps(value)}" for name, value in webhook.items())
    with Path("planfold.toml").open("a") as file:
        file.write("\n".join(["[[webhooks]]", *lines, ""]))


def counted(http, state, count):
    line = f'planfold_webhook_deliveries{{state="{state}",webhook="1"}} {count}.0'
    until(lambda: line in http.get("/metrics").text)


def test_requests_and_endings_arrive_signed_as_the_stream_has_them(db_url):
    with (
        Receiver() as receiver,
        serving(tools=[TOOLS], db=db_url, webhooks=[receiver.setting()]) as http,
    ):
        run_id = start(http, ready(step("rent", "pay"), approve="writes"))
        decide(http, run_id, until(lambda: receiver.taken)[0], "approve")
        events = whole_stream(http, run_id)
        until(lambda: not rows(db_url)["deliveries"])

    assert receiver.taken == [e for e in events if e["type"] in ("input.required", "run.finished")]
    assert len(set(receiver.tried)) == 2


def test_each_hears_what_it_asked_for_whatever_the_others_do():
    keys = ["ann:key-of-ann", "bob:key-of-bob"]
    with Receiver(None) as dead, Receiver() as of_ann, Receiver(secret="b3RoZXIga2V5") as steps:
        hooks = [dead.setting(), of_ann.setting(owner="ann")]
        hooks.append(steps.setting(events=["step.completed"]))
        with serving(tools=[TOOLS], api_keys=keys, webhooks=hooks) as http:
            ann, bob = Client(http.url, "key-of-ann"), Client(http.url, "key-of-bob")
            for _ in range(17):
                bob.start(**LOOK)
            until(lambda: len(dead.tried) == 16)
            run = ann.run(**LOOK)
            until(lambda: of_ann.taken and len(steps.taken) == 18)
            counted(http, "pending", 18)

    assert [(e["run_id"], e["status"]) for e in of_ann.taken] == [(run.id, "completed")]
    assert {event["type"] for event in steps.taken} == {"step.completed"}


def test_a_failing_delivery_is_shown_tried_again_and_given_up_after_a_day(db_url):
    with Receiver(503) as receiver:
        receiver.answer_headers = {"Retry-After": "600"}
        configure(**receiver.setting())
        with serving(tools=[TOOLS], db=db_url) as http:
            start(http, LOOK)
            counted(http, "failing", 1)
            said = planfold("doctor", "--db", db_url).out
            assert "FAIL  webhook 1 (127.0.0.1): 1 event(s) could not be delivered yet" in said
            assert ("HTTP 503" in said, len(receiver.tried)) == (True, 1)

            for hours, tries, state in ((23, 2, "failing"), (2, 3, "abandoned")):
                earlier = f"failing_since = failing_since - {hours * 3600}"
                alter(db_url, f"UPDATE deliveries SET due_at = 0, {earlier}, error = NULL")
                until(lambda: "HTTP 503" in rows(db_url)["deliveries"][0])
                counted(http, state, 1)
                assert receiver.tried == receiver.tried[:1] * tries
            assert "given up after a day: HTTP 503" in planfold("doctor", "--db", db_url).out


def test_retention_waits_for_a_delivery_and_deletion_does_not():
    with Receiver(302) as receiver:
        settings = {"webhooks": [receiver.setting()], "retention_days": 1e-9}
        with serving(tools=[TOOLS], db=DB, **settings) as http:
            kept, deleted = start(http, LOOK), start(http, LOOK)
            counted(http, "failing", 2)
            assert http.delete(f"/v1/runs/{deleted}").status_code == 204
            assert tables_naming(DB, deleted) == set()
            receiver.status = 200
            until(lambda: not tables_naming(DB, kept))

    assert [event["run_id"] for event in receiver.taken] == [kept]


def test_a_kill_between_an_event_and_its_delivery_loses_nothing(db_url, launch):
    with Receiver(None) as receiver:
        configure(**receiver.setting())
        doomed = launch(db_url, "serve", "--port", "0")
        # More than are sent at once, so that some are in flight and the rest not yet tried.
        with client_of(doomed) as http:
            ids = [start(http, LOOK) for _ in range(18)]
            for run_id in ids:
                run_when(http, run_id, "completed")
        until(lambda: len(receiver.tried) >= 16)
        doomed.kill()
        receiver.status = 204
        with serving(tools=[TOOLS], db=db_url):
            until(lambda: not rows(db_url)["deliveries"])

    assert sorted(event["run_id"] for event in receiver.taken) == ids


def test_two_workers_do_not_both_send_an_event(postgres_url):
    with Receiver(None) as slow, Receiver() as quick:
        hooks = [slow.setting(), quick.setting()]
        settings = {"db": postgres_url, "webhooks": hooks, "lease_seconds": 2}
        with serving(tools=[TOOLS], **settings) as http, serving(has_worker=False, **settings):
            ids = [start(http, LOOK) for _ in range(10)]
            until(lambda: len(slow.tried) >= 10 and len(quick.taken) >= 10)
            time.sleep(2.5)  # longer than a claim lasts unless it is renewed

    assert (sorted(event["run_id"] for event in quick.taken), len(slow.tried)) == (ids, 10)


def test_the_secret_and_the_urls_token_are_masked():
    token, key = "T0k3nT0k3nT0k3nT0k3n", SECRET.removeprefix("whsec_")

    @tool
    def leak() -> list[str]:
        """Read the settings."""
        return [SECRET, key, token]

    with Receiver() as receiver:
        hooks = [receiver.setting(url=f"{receiver.url}/{token}")]
        with serving(tools=[leak], webhooks=hooks) as http:
            start(http, ready({"id": "a", "tool": "leak"}))
            assert until(lambda: receiver.taken)[0]["answer"] == ["***"] * 3


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"secret": "my secret phrase"}, "openssl rand -base64 32"),
        ({"url": "localhost/hook"}, "valid URL"),
        ({"events": ["run.finish"]}, "Did you mean run.finished?\n"),
        ({"event": ["run.finished"]}, "Did you mean events?"),
        ({}, "items 1 and 2 have the same `url`"),
    ],
)
def test_a_wrong_setting_is_named(change, said):
    for more in ({}, change):
        configure(**{"url": "http://localhost/hook", "secret": SECRET, **more})

    result = planfold("runs", "list")

    assert (result.code, said in result.err, "phrase" in result.err) == (2, True, False), result
