"""The built package, used from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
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
