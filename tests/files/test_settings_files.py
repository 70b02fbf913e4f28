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
