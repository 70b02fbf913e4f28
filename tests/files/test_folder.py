import os

import pytest

from planfold.tools.files import file_tools
from planfold_graphs.errors import ConfigError, ToolError


def listed(shop, *pattern):
    return [file["path"] for file in shop.list_files(*pattern)]


def test_files_are_listed_by_pattern(shop):
    for name in ("a.md", "docs/B.MD", "docs/c.txt"):
        shop.save(name, "text")
    assert shop.list_files()[0] == {"path": "a.md", "bytes": 4}
    assert listed(shop, "*.md") == listed(shop, "**/*.md") == ["a.md", "docs/B.MD"]
    assert listed(shop, "docs/") == ["docs/B.MD", "docs/c.txt"]


def test_nothing_hidden_or_outside_is_offered(shop, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("private")
    for name in (".env", ".git/config", "planfold.toml", "mcp.json", "~$draft.txt"):
        shop.save(name, "private")
    public = shop.save("public.txt", "public")
    links = {
        "out.txt": outside,
        "up": tmp_path,
        "env.txt": ".env",
        "loop": "loop",
        "in.txt": public,
    }
    for name, target in links.items():
        (shop.folder / name).symlink_to(target)
    os.mkfifo(shop.folder / "pipe.txt")

    assert listed(shop) == ["in.txt", "public.txt"]
    assert shop.read_file("in.txt")["text"] == "public"
    assert shop.search_files("private") == []
    for path in ("../outside.txt", "..\\outside.txt", str(outside), "out.txt", "up/outside.txt"):
        with pytest.raises(ToolError, match="outside the folder"):
            shop.read_file(path)
    for path in (".env", ".git/config", "env.txt", "planfold.toml"):
        with pytest.raises(ToolError, match="is hidden"):
            shop.read_file(path)
    for path in ("loop", "pipe.txt", "a\0b", "", "x" * 5000):
        with pytest.raises(ToolError):
            shop.read_file(path)


def test_secrets_are_hidden_by_name_and_keys_by_content(shop):
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "A" * 70
    secret = {"secrets.yaml": "x", "aws/credentials": "x", "prod.env": "x", "deploy.txt": key}
    for name, content in {**secret, "trade-secrets.md": "x", "secretaries.json": "[]"}.items():
        shop.save(name, content)
    assert listed(shop) == ["secretaries.json", "trade-secrets.md"]
    for name in secret:
        with pytest.raises(ToolError, match=r"hidden|no file"):
            shop.read_file(name)
    assert shop.search_files("openssh") == []


def test_a_name_need_not_be_typed_exactly(shop):
    shop.save("Cafe\u0301.md", "text")
    assert shop.read_file("./café.md")["source"] == "Café.md"
    with pytest.raises(ToolError, match=r"Did you mean Café\.md"):
        shop.read_file("Café.txt")


def test_reading_leaves_the_folder_as_it_was(shop):
    shop.save("t.csv", "name\napples\n")
    assert shop.sql("FROM t") == [{"name": "apples"}]
    assert shop.search_files("apples")
    assert [path.name for path in shop.folder.iterdir()] == ["t.csv"]


def test_only_an_output_folder_turns_writing_on(shop, tmp_path):
    tools = file_tools(shop.folder, cache_folder=shop.cache)
    assert {tool.effect for tool in tools} == {"read"}
    assert shop.write_file.effect == "write"
    with pytest.raises(ConfigError, match="missing does not exist"):
        file_tools(tmp_path / "missing", cache_folder=shop.cache)


def test_a_write_replaces_a_file_only_when_told_to(shop):
    written = {"path": "reports/a.md", "bytes": 4}
    assert shop.write_file("reports/a.md", "Zoë") == written
    assert shop.write_file("reports/a.md", "Zoë") == written
    with pytest.raises(ToolError, match="exists"):
        shop.write_file("reports/a.md", "other")
    assert (shop.output / "reports/a.md").read_bytes() == "Zoë".encode()
    shop.write_file("reports/a.md", "other", overwrite=True)
    assert [path.read_text() for path in (shop.output / "reports").iterdir()] == ["other"]


@pytest.mark.parametrize("path", ["../a.md", "up/a.md", "link.md", ".env", ".", "a.pdf"])
def test_a_write_stays_in_the_output_folder(shop, tmp_path, path):
    shop.output.mkdir()
    (shop.output / "up").symlink_to(tmp_path)
    (shop.output / "link.md").symlink_to(tmp_path / "a.md")
    with pytest.raises(ToolError):
        shop.write_file(path, "text", overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"shop", "out"}
    assert {path.name for path in shop.output.iterdir()} == {"up", "link.md"}
