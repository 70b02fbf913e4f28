import gzip
import io
import os
import socket
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest

from planfold import Agent, Client, PlanfoldError, tool
from planfold.store import Store
from planfold.testing import ScriptedModel
from tests.support.service import serving, until
from tests.uploads.calls import QUERY, REPORT, SALES, SUMS, plan, run, step, upload

SECOND = 1 / 86_400


def holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_an_upload_is_its_owners_alone_until_it_is_deleted(db_url):
    content = os.urandom(2_500_000)
    with serving(db=db_url, api_keys=["ann:a", "bob:b"]) as client:
        assert client.post("/v1/files", files={"file": ("a.csv", SALES)}).status_code == 401
        client.headers["Authorization"] = "Bearer a"
        made = client.post("/v1/files", files={"file": ("scan.bin", content)})
        id_, path = made.json()["id"], made.headers["Location"]
        assert made.json() == {"id": id_, "name": "scan.bin", "bytes": len(content)}
        bob = {"headers": {"Authorization": "Bearer b"}}
        assert client.get(path, **bob).status_code == client.delete(path, **bob).status_code == 404
        assert client.get("/v1/files", **bob).json()["files"] == []
        for route in ("runs", "plans/validate", "plans/edit"):
            asked = client.post(f"/v1/{route}", json={"plan": QUERY, "files": [id_]}, **bob)
            assert asked.status_code == 404
        taken = client.put("/v1/recipes/r", json={"plan": QUERY, "files": [id_]}, **bob)
        assert taken.status_code == 404
        assert client.get(path).content == content
        assert client.get("/v1/files").json() == {"files": [made.json()], "next": None}
        assert client.delete(path).status_code == 204
        assert client.get(path).status_code == 404


def test_only_the_run_and_later_ones_of_its_thread_have_the_file():
    with serving() as client:
        first = upload(client)
        assert run(client, plan=QUERY, files=[first], thread_id="t")["answer"] == SUMS
        assert run(client, plan=QUERY, thread_id="t")["answer"] == SUMS
        assert client.post("/v1/runs", json={"plan": QUERY, "thread_id": "u"}).status_code == 422
        other = upload(client, "costs.csv")
        assert "no table sales" in run(client, plan=QUERY, files=[other])["error"]["message"]

        mended = upload(client, content=SALES.replace(b"10.5", b"20.5"))
        later = run(client, plan=QUERY, files=[mended, other], thread_id="t")
        assert (later["answer"][0]["revenue"], later["files"]) == (22.5, [mended, other])
        client.delete(f"/v1/files/{other}")
        assert run(client, plan=QUERY, thread_id="t")["files"] == [mended]
        twice = client.post("/v1/runs", json={"plan": QUERY, "files": [first, mended]})
        assert "Two of the `files` are named sales.csv" in twice.json()["detail"]


def test_uploads_are_read_with_the_folder_and_win_a_clash_of_names(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "sales.csv").write_text("country,total\nOld,1\n")
    (folder / "regions.csv").write_text("country,region\nFrance,EU\nPeru,SA\n")
    (folder / "terms.txt").write_text("Refunds take ten days.")
    (note := tmp_path / "note.txt").write_text("Refunds are paused.")
    (sales := tmp_path / "sales.csv").write_bytes(SALES)
    joined = (
        "SELECT region, count(*) n FROM sales JOIN regions USING (country) GROUP BY 1 ORDER BY 1"
    )
    steps = plan(
        step("join", "sql", query=joined),
        step("list", "list_files"),
        step("find", "search_files", query="refunds old"),
        step("read", "read_file", path="note.txt"),
    )
    model = ScriptedModel(plan=steps, answer="Done.")
    with Agent(model, files=folder) as agent:
        results = agent.run("Look", files=[sales, note]).steps
        alone = agent.run(plan=plan(step("s", "sql", query="SELECT country FROM sales")))
    assert results["join"].output == [{"region": "EU", "n": 2}, {"region": "SA", "n": 1}]
    assert [file["path"] for file in results["list"].output] == [
        *("sales.csv", "note.txt", "regions.csv", "terms.txt")
    ]
    assert [hit["source"] for hit in results["find"].output] == ["note.txt", "terms.txt"]
    assert results["read"].output["text"] == "Refunds are paused."
    assert "sales(country VARCHAR, day DATE" in model.calls[0].prompt
    assert alone.answer == [{"country": "Old"}]


@pytest.mark.parametrize(
    "name",
    ["../../up.csv", "/up.csv", "<script>alert(1)</script>.csv", "a\"b';--.csv", "売上 2024.CSV"],
)
def test_a_name_is_only_text(name, tmp_path):
    quoted = name.replace('"', '""')
    steps = plan(
        step("read", "read_file", path=name),
        step("count", "sql", query=f'SELECT count(*) AS n FROM "{quoted}"'),
    )
    with serving(data_folder=tmp_path / "a" / "data") as client:
        id_ = upload(client, name)
        assert client.get("/v1/files").json()["files"][0]["name"] == name
        ended = run(client, plan=steps, files=[id_])
        headers = client.get(f"/v1/files/{id_}").headers
    assert (ended["status"], ended["answer"]) == ("completed", [{"n": 3}])
    assert {path.name for path in tmp_path.rglob("*.[cC][sS][vV]")} == {"upload.csv"}
    assert headers["Content-Type"] == "application/octet-stream"
    assert set(headers["Content-Disposition"].partition("''")[2]).isdisjoint('"/<; ')


def test_a_form_that_is_not_one_whole_file_is_refused():
    cut = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\na,b\n1,'
    cases = {
        "no form": {"content": SALES},
        "no file named `file`": {"files": {"upload": ("a.csv", SALES)}},
        "Too many files": {"files": [("file", ("a.csv", SALES)), ("file", ("b.csv", SALES))]},
        "1 to 255 characters": {"files": {"file": ("a" * 300, SALES)}},
        "cut off": {"content": cut, "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
    }
    with serving() as client:
        for cause, request in cases.items():
            refusal = client.post("/v1/files", **request)
            assert refusal.status_code == 422
            assert cause in refusal.json()["detail"]
        assert client.get("/v1/files").json()["files"] == []


def test_what_is_over_the_limits_is_refused(tmp_path):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(5_000_000))
    cases = {
        "a.csv": (bytes(1_000_001), "over the limit of 1 MB"),
        "b.xlsx": (packed.getvalue(), "unpacks to over 4 MB"),
        "c.csv.gz": (gzip.compress(bytes(5_000_000)), "unpacks to over 4 MB"),
    }
    with serving(max_upload_mb=1) as client:
        for name, (content, cause) in cases.items():
            refusal = client.post("/v1/files", files={"file": (name, content)})
            assert (refusal.status_code, refusal.json()["code"]) == (413, "too_large")
            assert cause in refusal.json()["detail"]
        with socket.create_connection((client.base_url.host, client.base_url.port)) as raw:
            raw.sendall(b"POST /v1/files HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n")
            assert raw.recv(20).startswith(b"HTTP/1.1 413")  # before any of the body
        head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
        form = {"Content-Type": "multipart/form-data; boundary=b"}
        chunked = client.post("/v1/files", content=iter([head, bytes(2_000_000)]), headers=form)
        assert chunked.status_code == 413
        assert client.get("/v1/files").json()["files"] == []
        upload(client, content=bytes(1_000_000))


def test_a_file_is_never_whole_in_memory(tmp_path):
    with (path := tmp_path / "large.bin").open("wb") as file:
        file.truncate(40_000_000)
    with serving() as served, Client(served.url) as client:
        listing = plan(step("list", "list_files"))
        run(served, plan=listing, files=[upload(served)])
        tracemalloc.start()
        try:
            ended = client.run(plan=listing, files=[path])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert ended.answer == [{"path": "large.bin", "bytes": 40_000_000}]
    assert peak < 20_000_000


def test_a_worker_that_shares_only_postgres_reads_the_upload(postgres_url, tmp_path):
    far = tmp_path / "far"
    with (
        serving(db=postgres_url, has_worker=False, output_folder="out") as front,
        serving(db=postgres_url, data_folder=far, output_folder="out", retention_days=5 * SECOND),
    ):
        id_ = upload(front)
        ended = run(front, plan=REPORT, files=[id_], approve="none")
        book = front.get(f"/v1/runs/{ended['id']}/artifacts/revenue.xlsx").content
        assert list(openpyxl.load_workbook(io.BytesIO(book)).active.values)[1] == ("France", 12.5)
        assert holding(far, b"France")
        front.delete(f"/v1/files/{id_}")
        until(lambda: not list(far.glob("cache/uploads-*/*")))


def test_retention_takes_only_the_uploads_that_nothing_needs(db_url):
    def kept():
        return {file["id"] for file in client.get("/v1/files").json()["files"]}

    with serving(db=db_url) as client:
        _, ended, waiting, saved, due = (upload(client) for _ in range(5))
        yearly = {"cron": "0 0 1 7 *", "request": {"plan": QUERY, "files": [due]}}
        client.put("/v1/schedules/yearly", json=yearly)
        run(client, plan=QUERY, files=[ended])
        asked = run(
            client,
            plan={"steps": [{"id": "a", "kind": "ask", "question": "Go on?"}]},
            files=[waiting],
        )
        source = run(client, plan=QUERY, files=[saved])
        client.put("/v1/recipes/sums", json={"run_id": source["id"]})
    with serving(db=db_url, retention_days=SECOND) as client:
        until(
            lambda: (
                kept() == {waiting, saved, due} and len(client.get("/v1/runs").json()["runs"]) == 1
            )
        )
        assert run(client, recipe="sums")["answer"] == SUMS
        client.delete(f"/v1/runs/{asked['id']}")
        client.delete("/v1/recipes/sums")
        client.delete("/v1/schedules/yearly")
        until(lambda: not kept())


def test_a_recipe_has_its_runs_files_unless_it_is_given_others():
    with serving() as served, Client(served.url) as client:
        first = upload(served)
        client.save_recipe("sums", run_id=client.run(plan=QUERY, files=[first]).id)
        assert client.import_recipe("copy", client.export_recipe("sums")).files == [first]
        assert client.run(recipe="copy").answer == SUMS
        client.delete_file(first)
        with pytest.raises(PlanfoldError, match=f"sums needs an upload. There is no file {first}"):
            client.run(recipe="sums")
        new = upload(served, content=SALES.replace(b"Peru", b"Togo"))
        assert client.run(recipe="sums", files=[new]).answer[1]["country"] == "Togo"


def test_a_path_is_uploaded_for_its_run_and_leaves_no_trace_after_it(tmp_path):
    (sales := tmp_path / "sales.csv").write_bytes(SALES)
    data = tmp_path / "data"
    steps = plan(step("find", "search_files", query="peru"), *QUERY["steps"])
    with serving(data_folder=data) as served, Client(served.url) as client:
        with pytest.raises(PlanfoldError, match="not the id of an upload"):
            client.run(plan=QUERY, files=[str(sales)])
        ended = client.run(plan=steps, files=[sales])
        assert client.file(ended.files[0]) == SALES
        assert holding(data, b"Peru")
        client.delete(ended.id)
        assert client.files().files == []
    assert holding(data, b"Peru") == []


def test_an_agent_keeps_no_upload_for_a_request_that_made_no_run(tmp_path):
    (sales := tmp_path / "sales.csv").write_bytes(SALES)
    with Agent(db="sqlite:///runs.db") as agent:
        assert agent.validate(QUERY, files=[sales]).valid
        with pytest.raises(PlanfoldError, match=r"gone\.csv does not exist"):
            agent.run(plan=QUERY, files=[sales, Path("gone.csv")])
        kept = agent.upload(sales)
    store = Store("sqlite:///runs.db")
    assert store.files.page(None, 10, None, None) == [kept]
    store.close()


def test_rules_and_agents_hold_for_the_tools_that_only_uploads_bring():
    settings = {
        "agents": {"analyst": {"tools": ["sql", "export", "write_file"]}},
        "rules": [{"tool": "read_file", "then": "deny"}],
        "untrusted_tools": ["sql"],
        "output_folder": "out",
    }
    with serving(**settings) as client:
        files = [upload(client)]
        read = run(client, plan=plan(step("r", "read_file", path="sales.csv")), files=files)
        assert read["steps"]["r"]["error"]["code"] == "denied"
        asked = run(client, plan=REPORT, files=files, agent="analyst", approve="none")
        assert asked["waiting_for"][0]["untrusted"] == ["content"]


def test_a_tool_of_the_operators_keeps_its_name_and_uploads_can_still_be_read(tmp_path):
    @tool
    def sql(query: str) -> str:
        return "The warehouse"

    (sales := tmp_path / "sales.csv").write_bytes(SALES)
    steps = plan(step("own", "sql", query=""), {**QUERY["steps"][0], "tool": "uploads_sql"})
    with Agent(tools=[sql]) as agent:
        ended = agent.run(plan=steps, files=[sales])
    assert (ended.steps["own"].output, ended.answer) == ("The warehouse", SUMS)
