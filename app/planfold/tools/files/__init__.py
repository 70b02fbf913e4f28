"""Tools over a folder of the user's own documents and data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from planfold.tools.files.documents.reading import Page, is_document, read_page
from planfold.tools.files.folder import Folder, Listing
from planfold.tools.files.search import Hit, Index
from planfold.tools.files.sources import Sources
from planfold.tools.files.tables.briefing import briefing
from planfold.tools.files.tables.catalog import Catalog
from planfold.tools.files.tables.copies import Copies
from planfold.tools.files.uploads import with_uploads
from planfold.tools.files.writing import Written, write
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.values import digest
from planfold_graphs.errors import ConfigError
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.file_store import Artifact, FileStore
from planfold_graphs.tools.tool import Tool, ToolContext, tool

_NAMED_DOCUMENTS = 20


def file_tools(
    folder: Path,
    *,
    output_folder: Path | None = None,
    cache_folder: Path,
    encoding: str | None = None,
) -> list[Tool]:
    """The tools that read `folder`, and `write_file` if there is an `output_folder`."""
    sources = _sources(folder, cache_folder, encoding)
    tools = _reading_tools(lambda: sources)
    return tools if output_folder is None else [*tools, write_tool(output_folder)]


def upload_tools(
    store: FileStore | None,
    ids: Sequence[str],
    *,
    folder: Path | None,
    cache_folder: Path,
    encoding: str | None,
) -> list[Tool]:
    """The tools that read these uploads, and `folder` with them."""

    def sources() -> Sources:
        assert store is not None
        base = _sources(folder, cache_folder, encoding) if folder else None
        return with_uploads(base, store, ids, encoding)

    return _reading_tools(sources)


def _reading_tools(sources: Callable[[], Sources]) -> list[Tool]:
    def list_files(pattern: str = "*") -> list[Listing]:
        """List the user's files, or those that match a pattern such as *.pdf."""
        return sources().folder.listing(pattern)

    def read_file(path: str, page: int = 1, context: ToolContext | None = None) -> Page:
        """Read a page of a text, HTML, PDF, Word, PowerPoint or mail file."""
        return read_page(sources().folder.find(path), page, _notes(context))

    def search_files(query: str, limit: int = 5, context: ToolContext | None = None) -> list[Hit]:
        """Find passages in the user's documents, best first. The query is plain keywords."""
        return sources().search(query, limit, _notes(context))

    def sql(query: str, context: ToolContext | None = None) -> list[dict[str, Any]]:
        """Run one DuckDB SELECT on the user's tables, or on a step's rows: FROM ${s1}.
        Join, group and sort in that one query."""
        from planfold.tools.files.tables.sql.query import run_query

        return run_query(Code.of(query), sources().catalog, _notes(context))

    return [
        tool(list_files),
        replace(
            tool(read_file), briefing=partial(in_thread, lambda: _name_documents(sources().folder))
        ),
        tool(search_files),
        replace(
            tool(sql),
            code_argument="query",
            briefing=partial(in_thread, lambda: briefing(sources().catalog)),
        ),
    ]


def write_tool(folder: Path) -> Tool:
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file. Name a folder for write_file to write into.")
    root = folder.resolve()

    def write_file(
        path: str,
        content: str | Artifact,
        overwrite: bool = False,
        context: ToolContext | None = None,
    ) -> Written:
        """Save text, or the result of export or chart, as a file in the output folder."""
        return write(root, path, content, context or ToolContext(), overwrite=overwrite)

    return tool(write_file, writes=True, idempotent=True)


class Survey(NamedTuple):
    documents: int
    tables: int
    # Why files cannot be read, and what was left out of tables or left as text.
    problems: list[str]
    notes: list[str]


def survey(folder: Path, *, cache_folder: Path, encoding: str | None = None) -> Survey:
    """Read every file as the tools would, which also fills their cache."""
    files, index, catalog = _open(folder, cache_folder, encoding)
    names = [entry.name for entry in catalog.entries()]
    tables = {entry.name: entry.load() for entry in catalog.entries(names)}
    return Survey(
        documents=sum(map(is_document, files.files())),
        tables=len(tables),
        problems=[*(table.problem for table in tables.values() if table.problem), *index.unread()],
        notes=[f"{name}: {note}" for name, table in tables.items() for note in table.all_notes],
    )


def _open(folder: Path, cache_folder: Path, encoding: str | None) -> tuple[Folder, Index, Catalog]:
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise ConfigError(f"{folder} {cause}. Give --files the folder that holds your files.")
    files = Folder(folder, cache_folder, encoding)
    cache = cache_folder.resolve() / digest(str(files.root))
    return files, Index(files, cache), Catalog([Copies(files, cache)])


def _sources(folder: Path, cache_folder: Path, encoding: str | None) -> Sources:
    files, index, catalog = _open(folder, cache_folder, encoding)
    return Sources(files, index.search, catalog)


def _notes(context: ToolContext | None) -> list[str]:
    return context.notes if context else []


def _name_documents(folder: Folder) -> str:
    names = [file.name for file in folder.files() if is_document(file)]
    if not names:
        return ""
    shown = [name for name in names if len(name) <= 100][:_NAMED_DOCUMENTS]
    more = [f"and {len(names) - len(shown)} more"] if len(shown) < len(names) else []
    return "Documents: " + ", ".join(shown + more)
