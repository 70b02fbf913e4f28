import asyncio

import pytest

from planfold.tools.files import file_tools


class Shop:
    """A folder, with its tools as attributes."""

    def __init__(self, base):
        self.folder, self.output, self.cache = base / "shop", base / "out", base / "cache"
        self.folder.mkdir()
        for tool in file_tools(self.folder, output_folder=self.output, cache_folder=self.cache):
            setattr(self, tool.name, tool)

    def save(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def rows(self, query):
        return [tuple(row.values()) for row in self.sql(query)]

    def column(self, query):
        return [value for (value,) in self.rows(query)]

    def briefing(self):
        return asyncio.run(self.sql.briefing())


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
