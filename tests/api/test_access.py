import pytest

from planfold import ToolContext, tool
from planfold.api.server import bound_socket
from planfold.config.settings import load_settings
from planfold_graphs.errors import ConfigError
from tests.support.service import SHOP, events_of, serving
from tests.support.shop import REFUND, TRACKING, call, plan

KEYS = "shop:old-key,shop:new-key,rival:other-key"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_every_versioned_route_needs_a_key_and_the_probes_do_not():
    with serving(api_keys=KEYS) as http:
        paths = http.get("/openapi.json").json()["paths"]
        routes = [(method, path) for path in paths for method in paths[path] if "/v1/" in path]
        for headers in ({}, bearer("old-ke"), {"Authorization": "Basic old-key"}):
            refused = [http.request(*route, headers=headers, content="{") for route in routes]
            assert {response.status_code for response in refused} == {401}
        assert refused[0].headers["www-authenticate"] == "Bearer"
        assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert len(routes) > 12


def test_a_run_belongs_to_its_owner_whichever_key_they_use():
    asked = {"plan": REFUND}
    with serving(tools=[SHOP], api_keys=KEYS) as http:

        def start(key):
            headers = {**bearer(key), "Idempotency-Key": "same"}
            return http.post("/v1/runs/wait", json=asked, headers=headers).json()

        run, again, rivals = start("old-key"), start("new-key"), start("other-key")
        place = f"/v1/runs/{run['id']}"
        decision = {"request_id": run["waiting_for"][0]["request_id"], "decision": "approve"}
        http.headers.update(bearer("other-key"))
        tries = [
            http.get(place),
            http.get(f"{place}/events"),
            http.post(f"{place}/resume", json=decision),
            http.post(f"{place}/cancel"),
            http.delete(place),
        ]
        assert [found["id"] for found in http.get("/v1/runs").json()["runs"]] == [rivals["id"]]
        http.headers.update(bearer("new-key"))
        assert http.post(f"{place}/resume", json=decision).status_code == 200
        events = list(events_of(http.get(f"{place}/events")))

    assert run["id"] == again["id"] != rivals["id"]
    assert {response.status_code for response in tries} == {404}
    assert [event["owner"] for event in events if event["type"] == "input.received"] == ["shop"]


def test_a_tool_is_told_the_owner():
    @tool
    def whoami(context: ToolContext) -> str:
        """Who asks."""
        return context.owner

    with serving(tools=[whoami], api_keys=KEYS) as http:
        asked = {"plan": plan(call("a", "whoami"))}
        run = http.post("/v1/runs/wait", json=asked, headers=bearer("other-key")).json()

    assert run["answer"] == "rival"


@pytest.mark.parametrize("keys", ["hunter2", "shop:", "a:hunter2,b:hunter2", "a:hunter2 é"])
def test_malformed_keys_are_refused_without_being_shown(keys):
    with pytest.raises(ConfigError, match="item") as raised:
        load_settings(api_keys=keys)

    assert "hunter2" not in str(raised.value)


def test_serving_beyond_loopback_without_keys_needs_the_flag():
    with pytest.raises(ConfigError, match="--allow-no-keys"):
        bound_socket(load_settings(host="0.0.0.0", port=0))


def test_without_keys_foreign_hosts_and_origins_are_refused():
    settings = {"allowed_hosts": "planfold.test", "cors_origins": "https://app.test"}
    with serving(tools=[SHOP], **settings) as http:

        def start(**headers):
            return http.post("/v1/runs", json={"plan": TRACKING}, headers=headers)

        refused = [start(host="rebound.test"), start(origin="https://a.test"), start(origin="null")]
        assert http.get("/v1/runs").json()["runs"] == []
        allowed = [start(host="planfold.test:80"), start(origin=http.url), start(host="[::1]:80")]
        cross_site = start(origin="https://app.test")
        preflight = {
            "Origin": "https://app.test",
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization, content-type, last-event-id",
        }
        assert http.options("/v1/runs", headers=preflight).status_code == 200

    assert [response.status_code for response in refused] == [403] * 3
    assert "allowed_hosts" in refused[0].json()["detail"]
    assert [response.status_code for response in allowed] == [202] * 3
    assert cross_site.headers["access-control-allow-origin"] == "https://app.test"
