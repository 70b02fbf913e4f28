"""Reading text as editors, shells and spreadsheets save it."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from planfold_graphs.errors import ConfigError

_CHUNK = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_SCRIPT = re.compile(rb"[\xa1-\xff]{5}")
# What the letters of Mac, DOS and Central European code pages turn into in Windows-1252:
# a sign in the middle of a word, or a capital after a small letter.
_OTHER_LETTER = re.compile(
    rb"(?<=[A-Za-z])[\x82-\x84\x86-\x89\x94\x9f\xa1-\xa5\xb1\xb3\xb9\xbe\xbf][a-z]"
    rb"|(?<=[a-z])[\x8a\x8c\x8e\x9f]"
)


def read_text(path: Path) -> str:
    """The text of a file. Raises `ConfigError`, naming the file and the cause."""
    try:
        if path.is_dir():
            raise ConfigError(f"{path} is a folder. Give the path of a file.")
        return decode_text(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise ConfigError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252 as text, with LF line ends and no byte-order mark."""
    return "".join(decode_chunks(io.BytesIO(data), name))


def decode_chunks(stream: BinaryIO, name: str) -> Iterator[str]:
    """As `decode_text`, for a file that may not fit in memory."""
    data = stream.read(_CHUNK)
    encoding = _encoding(data[:4096])
    errors = "planfold-1252" if encoding == "utf-8" else "strict"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    while data:
        following = stream.read(_CHUNK)
        try:
            text = decoder.decode(data, final=not following)
        except UnicodeError:
            raise ConfigError(
                f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
            ) from None
        if "\0" in text:
            raise ConfigError(
                f"{name} holds NUL bytes, as binary data does. Save it as UTF-8 text."
            )
        # Files that were joined have marks in the middle. Ctrl-Z is how DOS ended a file.
        yield text.replace("\ufeff", "").removesuffix("" if following else "\x1a")
        data = following


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte beside each ASCII character.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 20, 10 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Reads the bytes that are not UTF-8, so a file that two programs wrote to is right too."""
    assert isinstance(error, UnicodeDecodeError)
    # Western words have few accents in a row; Cyrillic, Greek and Chinese ones have nothing else.
    run = _OTHER_SCRIPT.match(error.object, error.start)
    if (run and len(set(run[0])) > 2) or _OTHER_LETTER.match(error.object, error.start):
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("planfold-1252", _as_windows_1252)
