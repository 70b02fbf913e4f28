"""Ranked search over the folder's text, from an SQLite FTS5 index that follows its changes."""

import logging
import re
import sqlite3
import unicodedata
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from typing_extensions import TypedDict

from planfold.tools.files.cache import locked
from planfold.tools.files.documents.reading import (
    MAX_BYTES,
    is_archive,
    is_document,
    read_document,
    split,
)
from planfold.tools.files.folder import File, Folder
from planfold.tools.files.tables.table import FORMATS
from planfold_graphs.errors import ToolError

T = TypeVar("T")

MAX_HITS = 50
PASSAGE_CHARS = 1000
# A larger table is for sql, and would crowd the documents out of the index.
_MAX_TABLE_BYTES = 5_000_000
_MOST_NAMED = 3
_SCHEMA = """
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, stamp TEXT, problem TEXT, notes TEXT);
    CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, source TEXT, text TEXT);
    CREATE INDEX IF NOT EXISTS by_source ON passages (source);
    CREATE VIRTUAL TABLE IF NOT EXISTS words
        USING fts5(title, body, tokenize = 'porter unicode61 remove_diacritics 2');
"""
_BEST = """
    SELECT source, text FROM passages JOIN (
        SELECT rowid AS id, bm25(words) AS score FROM words WHERE words MATCH ?
        ORDER BY score LIMIT ?
    ) USING (id) ORDER BY score, source, id
"""
_HOLDING = "SELECT count(*) FROM words WHERE words MATCH ?"
_PROBLEMS = "SELECT name, problem FROM files WHERE problem IS NOT NULL ORDER BY name"
_NOTES = "SELECT notes FROM files WHERE name = ? AND notes != ''"
# Accents, the vowel marks of Hebrew and Arabic, and signs that only stretch or break a word.
_MARKS = re.compile("[\xad\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670]")
# Letters that Unicode does not take apart, as people type them who lack the key.
_LETTERS = {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
_TYPED = str.maketrans(_LETTERS)
# Thai, Japanese and Chinese put no spaces between words, so each character is indexed alone.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_COMMON = re.compile(
    "a|about|an|and|are|as|at|be|by|did|do|does|for|from|how|i|in|is|it|of|on|or|our|s|that|the"
    "|this|to|was|we|were|what|when|where|which|who|with"
)

logger = logging.getLogger(__name__)


class Hit(TypedDict):
    source: str
    text: str


class Index:
    def __init__(self, folder: Folder, cache: Path) -> None:
        self._folder = folder
        self._path = cache / f"search-3{folder.encoding or ''}.sqlite"

    def search(self, query: str, limit: int, notes: list[str]) -> list[Hit]:
        if not 1 <= limit <= MAX_HITS:
            raise ToolError(f"limit must be from 1 to {MAX_HITS}.")
        if not (terms := _terms(query)):
            raise ToolError("The query has no words. Give the keywords to look for.")

        def found(db: sqlite3.Connection) -> list[tuple[str, str]]:
            rows = _best(db, terms, limit)
            for source in dict(rows):
                notes.extend(said for (said,) in db.execute(_NOTES, [source]))
            if unread := [problem for _, problem in db.execute(_PROBLEMS)]:
                causes = " ".join(unread[:_MOST_NAMED])
                notes.append(f"{len(unread)} file(s) were not searched. {causes}")
            return rows

        rows = self._read(found)
        return [{"source": source, "text": text} for source, text in rows]

    def unread(self) -> list[str]:
        """Why each document that is not in the index could not be read."""
        documents = {file.name for file in self._folder.files() if is_document(file)}
        problems = self._read(lambda db: db.execute(_PROBLEMS).fetchall())
        return [problem for name, problem in problems if name in documents]

    def _read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        def attempt() -> T:
            with closing(sqlite3.connect(self._path)) as db:
                db.executescript(_SCHEMA)
                self._follow(db)
                return query(db)

        with locked(self._path):
            try:
                return attempt()
            except sqlite3.DatabaseError:
                # The index is only a copy, so a damaged one is built again.
                for part in ("", "-wal", "-shm"):
                    Path(f"{self._path}{part}").unlink(missing_ok=True)
                return attempt()

    def _follow(self, db: sqlite3.Connection) -> None:
        indexed = dict(db.execute("SELECT name, stamp FROM files"))
        changed = [f for f in self._folder.files() if indexed.pop(f.name, None) != f.stamp]
        for name in indexed:
            _forget(db, name)
        for count, file in enumerate(changed, 1):
            _forget(db, file.name)
            _add(db, file)
            if count % 200 == 0:  # so that an interrupted first search keeps its work
                db.commit()
        db.commit()


def _best(db: sqlite3.Connection, terms: list[str], limit: int) -> list[tuple[str, str]]:
    # BM25 gives no weight to a word that half the passages hold, and scoring those takes longest.
    [(half,)] = db.execute("SELECT count(*) / 2 FROM passages")
    rare = [term for term in terms if db.execute(_HOLDING, [term]).fetchone()[0] <= half]
    if 0 < len(rare) < len(terms):
        rows = db.execute(_BEST, (" OR ".join(rare), limit)).fetchall()
        if len(rows) == limit:
            return rows
    return db.execute(_BEST, (" OR ".join(terms), limit)).fetchall()


def _forget(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE source=?)", [name])
    db.execute("DELETE FROM passages WHERE source = ?", [name])
    db.execute("DELETE FROM files WHERE name = ?", [name])


def _add(db: sqlite3.Connection, file: File) -> None:
    text, problem, notes = "", None, list[str]()
    try:
        if file.suffix in FORMATS and file.size > _MAX_TABLE_BYTES:
            raise ToolError(f"{file.name} holds tables. Query them with sql.")
        text, notes = read_document(file)
    except ToolError as error:
        # Nobody expects the words of a picture or a program to be found.
        if is_document(file) or is_archive(file) or file.suffix in FORMATS or file.size > MAX_BYTES:
            problem = str(error)
        if is_document(file):
            logger.warning("Not searched: %s", problem)
    known = (file.name, file.stamp, problem, " ".join(notes))
    db.execute("INSERT INTO files VALUES (?, ?, ?, ?)", known)
    title = _indexed(file.name.rsplit(".", 1)[0])
    for passage in filter(None, map(str.strip, split(text, PASSAGE_CHARS))):
        row = db.execute("INSERT INTO passages VALUES (NULL, ?, ?)", (file.name, passage))
        db.execute(
            "INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)",
            (row.lastrowid, title, _indexed(passage)),
        )


def _indexed(text: str) -> str:
    if text.isascii():
        return text
    return re.sub(f"[{_UNSPACED}]", r" \g<0> ", _plain(text))


def _plain(text: str) -> str:
    bare = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_TYPED)


def _terms(query: str) -> list[str]:
    """The query's words. Each is quoted, so none is read as FTS5 syntax."""
    plain = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in _plain(query))
    words = re.sub(f"[{_UNSPACED}]", " ", plain).split()
    for run in re.findall(f"[{_UNSPACED}]+", plain):
        words += [" ".join(run[at : at + 2]) for at in range(max(1, len(run) - 1))]
    telling = [word for word in words if not _COMMON.fullmatch(word)] or words
    return [f'"{word}"' for word in list(dict.fromkeys(telling))[:200]]
