from pathlib import Path

import planfold.web

STATIC = Path(planfold.web.__file__).with_name("static")


def test_every_file_is_served_with_no_key_and_under_the_policy(serve):
    api = serve(api_keys=["shop:secret"])
    files = [path.relative_to(STATIC).as_posix() for path in STATIC.rglob("*.*")]
    assert "js/main.js" in files
    for path in ["/", *(f"/console/{name}" for name in files)]:
        response = api.get(path)
        assert response.status_code == 200, path
        policy = response.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_a_file_is_checked_at_each_load_and_nothing_else_is_served(serve):
    api = serve()
    first = api.get("/console/js/main.js")
    assert first.headers["Content-Type"].startswith("text/javascript")
    assert first.headers["Cache-Control"] == "no-cache"
    again = api.get("/console/js/main.js", headers={"If-None-Match": first.headers["ETag"]})
    assert again.status_code == 304
    for path in ("/console/missing.js", "/console/%2e%2e/__init__.py"):
        assert api.get(path).json()["code"] == "not_found"
