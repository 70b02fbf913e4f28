import json

import pytest

from planfold.tools.mcp import McpServers, servers
from planfold.tools.mcp.config import read_servers
from planfold_graphs.errors import ConfigError

CLEAN = """{
  "mcpServers": {
    "git": {"command": "git-server", "args": ["/srv/café", "/*a,]*/"], "env": {"PORT": "80"}},
    "crm": {"url": "https://crm.test/mcp"}
  }
}
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **environ):
        path = tmp_path / "mcp.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_servers(path, environ)

    return read


SAVED = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "comments": "// ours\n" + CLEAN.replace('"crm"', '/* "old": {},\n */ "crm"'),
    "trailing commas": CLEAN.replace('"}\n', '",}, // last\n'),
    "code fence": f"```json\n{CLEAN}```\n",
    "number": CLEAN.replace('"80"', "80"),
    "VS Code": CLEAN.replace("mcpServers", "servers").replace('"url"', '"type": "http", "url"'),
    "other clients": CLEAN.replace('"url"', '"autoApprove": [], "env": null, "serverUrl"'),
    "disabled": CLEAN.replace('"crm"', '"old": {"disabled": true, "url": "${UNSET}"}, "crm"'),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name):
    git, crm = read(SAVED[name]).values()
    assert (git.command, git.args) == ("git-server", ["/srv/café", "/*a,]*/"])
    assert git.env == {"PORT": "80"}
    assert crm.url == "https://crm.test/mcp"


def test_a_short_secret_is_masked_wherever_it_stands(read):
    server = read('{"mcpServers": {"s": {"command": "c", "env": {"PIN": "4711"}}}}')["s"]
    assert server.redact("bad pin-4711 for sk-a1b2c3d4") == "bad pin-*** for ***"


def test_variables_are_filled_in_once(read):
    args = ["${A}", "${env:A}", "${B:-x}", "$A"]
    server = read(json.dumps({"mcpServers": {"s": {"command": "c", "args": args}}}), A='"${B}')["s"]
    assert server.args == ['"${B}', '"${B}', "x", "$A"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('{"command": "a" "args": []}', "not JSON"),
        (r'{"command": "C:\Users\me"}', "backslash twice"),
        ('{"command": "a"}, "s": {"command": "b"}', "'s' is given twice"),
        ('"a"', "must be an object"),
        ("{}", 'either a "command" or a "url"'),
        ('{"command": "a", "url": "http://a.test"}', 'either a "command" or a "url"'),
        ('{"comand": "a"}', "Did you mean command"),
        ('{"command": "a", "disabled_tools": []}', "Did you mean disabledTools"),
        ('{"command": "a", "excludeTools": ["b"]}', "Use disabledTools"),
        ('{"command": "a", "args": "--key secret"}', "args: Input should be a valid list"),
        ('{"command": "a", "effects": {"b": "safe"}}', "'read', 'idempotent' or 'write'"),
        ('{"command": "a", "env": {"K": "${UNSET}"}}', "UNSET is not set"),
        ('{"command": "a", "env": {"K": "${input:key}"}}', "needs an editor"),
        ('{"url": "a.test/mcp?key=secret"}', "url must look like"),
        ('{"url": "http://a.test/sse", "type": "sse"}', "streamable HTTP"),
        (r'{"url": "http://a.test", "headers": {"K": "secret\nX: y"}}', "HTTP forbids"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_no_value(read, entry, message):
    with pytest.raises(ConfigError, match=f"mcp.json, line 3.*{message}") as failure:
        read(f'{{"mcpServers": {{\n"ok": {{"command": "a"}},\n"s": {entry}\n}}}}')
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("content", ["", "[]", '{"time": {"command": "a"}}'])
def test_a_file_of_another_shape_gets_an_example(read, content):
    with pytest.raises(ConfigError, match=r'should look like \{"mcpServers"'):
        read(content)


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "find_spec", lambda name: None)
    (tmp_path / "mcp.json").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(ConfigError, match=r"pip install '\.\[mcp\]'"):
        McpServers(tmp_path / "mcp.json")
