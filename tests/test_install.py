"""The built package, used from outside the checkout."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from tests.support.model_server import ModelServer
from tests.support.service import ROOT, model_variables
from tests.support.shop import call, plan


def test_a_wheel_from_the_images_files_runs_a_goal_beside_the_users_app_package():
    copied = re.findall(r"^COPY (?!--from)(.+) \S+$", (ROOT / "Dockerfile").read_text(), re.M)
    Path("source").mkdir()
    for name in " ".join(copied).split():
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, f"source/{name}")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    subprocess.run(build, cwd="source", check=True, capture_output=True)
    with zipfile.ZipFile(next(Path("source/dist").glob("*.whl"))) as wheel:
        wheel.extractall("installed")
        names = set(wheel.namelist())
    Path("project/app").mkdir(parents=True)
    Path("project/app/__init__.py").touch()
    Path("project/app/tools.py").write_text(
        "import planfold\n"
        "@planfold.tool\n"
        "def home() -> str:\n"
        "    '''Where planfold is.'''\n"
        "    return planfold.__file__\n"
    )

    with ModelServer(plan=plan(call("s1", "home")), answer="There.") as model:
        variables = {**model_variables(model), "PYTHONPATH": str(Path("installed").resolve())}
        command = [Path(sys.executable).with_name("planfold"), "run", "Where?", "--json"]
        printed = subprocess.check_output(
            [*command, "--tools", "app.tools"], cwd="project", env={**os.environ, **variables}
        )

    run = json.loads(printed)
    assert run["answer"] == "There."
    assert run["steps"]["s1"]["output"].startswith(variables["PYTHONPATH"])
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {
        "planfold",
        "planfold_graphs",
    }
    assert any(name.endswith("index.html") for name in names)


def imported_packages():
    for path in [*(ROOT / "app").rglob("*.py"), *(ROOT / "graphs").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_what_the_source_imports_is_declared():
    def names(requirements):
        return {re.match(r"[\w-]+", one)[0].lower().replace("_", "-") for one in requirements}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = names(project["dependencies"])
    for extra in ("local", "mcp", "postgres"):
        declared |= names(project["optional-dependencies"][extra])
    owners = packages_distributions()
    others = set(imported_packages()) - sys.stdlib_module_names - {"planfold", "planfold_graphs"}
    assert [name for name in others if not names([name, *owners.get(name, [])]) & declared] == []
