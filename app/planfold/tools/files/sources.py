"""What the tools that read files work on."""

from collections.abc import Callable
from typing import NamedTuple

from planfold.tools.files.folder import Folder
from planfold.tools.files.search import Hit
from planfold.tools.files.tables.catalog import Catalog


class Sources(NamedTuple):
    folder: Folder
    # Takes the query, the most hits, and a list for its notes.
    search: Callable[[str, int, list[str]], list[Hit]]
    catalog: Catalog
