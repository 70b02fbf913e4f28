import asyncio
from functools import partial

import pytest

from planfold import ToolContext
from planfold.tools.files import file_tools


class Shop:
    """A folder, with its tools as attributes, and the `notes` of the last call."""

    def __init__(self, base):
        self.folder, self.output, self.cache = base / "shop", base / "out", base / "cache"
        self.folder.mkdir()
        tools = file_tools(self.folder, output_folder=self.output, cache_folder=self.cache)
        self.tools = {tool.name: tool for tool in tools}
        self.list_files, self.write_file = self.tools["list_files"], self.tools["write_file"]
        for name in ("read_file", "search_files", "sql"):
            setattr(self, name, partial(self._call, name))

    def _call(self, name, *args, **options):
        context = ToolContext()
        self.notes = context.notes
        return self.tools[name](*args, **options, context=context)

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
        return asyncio.run(self.tools["sql"].briefing())


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
