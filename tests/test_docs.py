"""The examples of the README and the docs, on a scripted model.

A block that cannot run here has `<!-- not run: why -->` on the line above it.
"""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer

import planfold
from planfold.cli.main import app
from planfold.config.settings import Settings
from tests.support.model_server import ModelServer, prompt_of
from tests.support.service import ROOT, SHOP, model_variables, serving
from tests.support.shop import ANSWER, LOOK_UP, REFUND, TRACKING

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(
        r"^(<!-- not run: [^\n]+\n)?```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S
    )
    return [code for skipped, kind, code in found if kind == language and not skipped]


def commands(page, program):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith(f"{program} ")]


def pages_with(examples, kind):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if examples(page, kind)], ids=lambda page: page.name
    )


@pytest.fixture
def model():
    script = {
        "plan": lambda body: REFUND if "Goal: Refund" in prompt_of(body) else TRACKING,
        "answer": lambda body: {"city": "Lyon"} if "response_format" in body else ANSWER,
        "verdict": {"reason": "It is met.", "verdict": "continue"},
        "actions": [
            {"thought": "Look.", "steps": [LOOK_UP], "answer": None},
            {"thought": "It is known.", "steps": [], "answer": "Kestrel."},
        ],
        "score": {"reason": "It is right.", "score": 10},
    }
    with ModelServer(**script) as server:
        yield server


@pytest.fixture
def url(model):
    with serving(model, [SHOP]) as http:
        yield http.url


@pages_with(blocks, "python")
def test_the_python_runs(page, model, url, monkeypatch):
    for name, value in model_variables(model).items():
        monkeypatch.setenv(name, value)
    Path("examples").symlink_to(ROOT / "examples")
    runs, run = [], planfold.Agent.run
    monkeypatch.setattr(
        planfold.Agent, "run", lambda *a, **k: runs.append(run(*a, **k)) or runs[-1]
    )

    with planfold.Agent(tools=[SHOP]) as agent:
        names = {"agent": agent, "tool": planfold.tool, "input": lambda _: "y"}
        for code in blocks(page, "python"):
            exec(compile(code.replace("http://localhost:8000", url), page.name, "exec"), names)

    assert [ended.error for ended in runs if ended.status not in ("completed", "waiting")] == []
    assert getattr(names.get("run"), "status", "completed") == "completed"


@pages_with(commands, "curl")
def test_the_curl_lines_run(page, url):
    for line in commands(page, "curl"):
        local = re.sub(r"(http://)?(localhost|127\.0\.0\.1):8000", url, line)
        strict = local.replace("curl", "curl --silent --fail-with-body --noproxy '*'", 1)

        printed = subprocess.run(strict, shell=True, capture_output=True, text=True)

        assert printed.returncode == 0, printed.stdout
        assert '"status":"completed"' in printed.stdout or '"goal"' not in line


@pages_with(commands, "planfold")
def test_the_command_lines_parse(page):
    for line in commands(page, "planfold"):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)[1:]
        words = words[: next((n for n, word in enumerate(words) if word in "|>&"), None)]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]

        assert command.make_context("planfold", words).params


def test_the_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
        for target in [page.parent / file if file else page]
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_each_setting_is_listed_with_its_default():
    page = (ROOT / "docs" / "settings.md").read_text()
    listed = {
        name: json.loads(default) if default else None
        for names, default in re.findall(r"^\| (`.+?`) \| (?:`(.+?)` )?\|", page, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", names)
    }

    # An empty cell stands for a default that is no plain value, or is empty.
    def plain(default):
        is_plain = isinstance(default, bool | int | float | str | list)
        return default if is_plain and default not in ("", []) else None

    assert listed == {name: plain(field.default) for name, field in Settings.model_fields.items()}
