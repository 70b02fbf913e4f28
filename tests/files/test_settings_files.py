"""`planfold.toml` and `.env` as people save them."""

from pathlib import Path

import pytest

from planfold.config.settings import load_settings
from planfold_graphs.errors import ConfigError


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows_give_the_same_settings(encoding):
    Path("planfold.toml").write_bytes('files = "données"\r\nport = 81\r\n'.encode(encoding))
    Path(".env").write_bytes("PLANFOLD_MODEL=café\r\nPLANFOLD_PORT = 82 \r\n".encode(encoding))
    settings = load_settings()
    assert (settings.files, settings.model, settings.port) == (Path("données"), "café", 82)


@pytest.mark.parametrize("line", ['model =\xa0"m"', "model = \u201cm\u201d"])
def test_pasted_characters_that_look_plain_are_named(line):
    Path("planfold.toml").write_text(line, encoding="utf-8")
    with pytest.raises(ConfigError, match=r"line 1.*no-break spaces and curly quotes"):
        load_settings()


def test_a_table_comes_whole_from_the_first_source_that_has_it():
    Path("planfold.toml").write_text("[prices]\nold = [1, 2]")
    assert load_settings(prices={"new": (3, 4)}).prices == {"new": (3, 4)}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("planfold.toml", 'port = "x"', "`port` in planfold.toml: Input should be"),
        (".env", "PLANFOLD_PORT=x", "PLANFOLD_PORT: Input should be"),
        (".env", "A=1\n\nPLANFOLD_MODEL gpt-4o", "Line 3 of .env is not"),
    ],
)
def test_a_mistake_is_named_with_its_source(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_settings()


def test_the_ports_that_kubernetes_sets_for_its_services_are_no_settings(monkeypatch):
    monkeypatch.setenv("PLANFOLD_PORT", "tcp://10.96.0.7:80")
    monkeypatch.setenv("PLANFOLD_METRICS_PORT", "udp://10.96.0.8:9090")
    assert (load_settings().port, load_settings().metrics_port) == (8000, None)
    Path(".env").write_text("PLANFOLD_PORT=82")
    assert load_settings().port == 82
