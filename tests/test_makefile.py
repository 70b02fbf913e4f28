"""What `make demo`, `make serve` and `make studio` do with the settings before they start."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import ROOT


def make_model():
    installed = ["-o", ".venv/has-base", f"BIN={Path(sys.executable).parent}"]
    command = ["make", "-f", ROOT / "Makefile", *installed, "MAKE=echo", "model"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(("settings", "is_needed"), [("", True), ('model = "gpt-4o"', False)])
def test_the_embedded_model_is_installed_only_where_no_other_is_named(settings, is_needed):
    Path("planfold.toml").write_text(settings)
    made = make_model()
    assert (made.returncode, "has-local" in made.stdout) == (0, is_needed)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("planfold.toml", 'modle = "gpt-4o"', "`modle` in planfold.toml is not a setting"),
        (".env", "PLANFOLD_MODEL gpt-4o", "Line 1 of .env"),
    ],
)
def test_a_mistake_in_the_settings_is_shown_and_stops_make(name, text, message):
    Path(name).write_text(text)
    made = make_model()
    assert made.returncode != 0
    assert f"planfold: {message}" in made.stderr
    assert "Traceback" not in made.stderr
