"""The tables of one folder's files, each read once and kept as Parquet until its file changes."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from planfold.tools.files.cache import locked
from planfold.tools.files.folder import File, Folder, stamp
from planfold.tools.files.tables.table import FORMATS, Table
from planfold_graphs.basics.values import digest
from planfold_graphs.errors import ToolError

# Raise this when a file would be read differently, so that cached copies are not used.
_READER_VERSION = 7
_MANIFEST = TypeAdapter(list[Table])


class Copies:
    def __init__(self, folder: Folder, cache: Path) -> None:
        self._folder = folder
        self._cache = cache / "tables"

    def files(self) -> list[File]:
        return [file for file in self._folder.files() if file.suffix in FORMATS]

    def place(self, file: File) -> Path:
        """The folder that holds the copy, once there is one."""
        # SQLite keeps its latest changes beside the database.
        log = Path(f"{file.location}-wal")
        try:
            pending = stamp(log.stat())
        except OSError:
            pending = ""
        return self._cache / digest(_READER_VERSION, file.name, file.stamp, file.encoding, pending)

    def known(self, file: File) -> list[Table] | None:
        """The file's tables, if it has been read."""
        copy = self.place(file)
        try:
            tables = _MANIFEST.validate_json((copy / "tables.json").read_bytes())
        except (OSError, ValueError):
            return None
        parts = (part for table in tables for part in (table.parquet, table.totals_parquet))
        return tables if all((copy / part).exists() for part in parts) else None

    def tables(self, file: File) -> list[Table]:
        if (tables := self.known(file)) is not None:
            return tables
        from planfold.tools.files.tables.convert import convert

        # One file at a time, which also bounds the memory that reading takes.
        with locked(self._cache):
            if (tables := self.known(file)) is not None:
                return tables
            copy = self.place(file)
            self._cache.mkdir(exist_ok=True)
            self._prune()
            with TemporaryDirectory(dir=self._cache) as scratch:
                draft = Path(scratch, "copy")
                try:
                    tables = convert(file, draft, Path(scratch))
                except ToolError as error:  # not the content's fault, so it is not remembered
                    return [Table(problem=str(error))]
                (draft / "tables.json").write_bytes(_MANIFEST.dump_json(tables))
                shutil.rmtree(copy, ignore_errors=True)
                draft.rename(copy)
        return tables

    def _prune(self) -> None:
        """Drop the copies of files that have changed or gone, unless they were made just now."""
        current = {self.place(file) for file in self.files()}
        for copy in set(self._cache.iterdir()) - current:
            if time.time() - copy.stat().st_mtime > 60:
                shutil.rmtree(copy, ignore_errors=True)
