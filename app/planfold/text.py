"""Reading text as editors, shells and spreadsheets save it."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from planfold_graphs.errors import ConfigError

_CHUNK = 1 << 20
_CONTEXT = 64
_WORD = re.compile(r"(?:\w|[^\0-\x7f]){1,20}")

logger = logging.getLogger(__name__)


def opened(path: Path) -> io.BufferedReader:
    """Raises `ConfigError`, naming the file and the cause."""
    try:
        if path.is_dir():
            raise ConfigError(f"{path} is a folder. Give the path of a file.")
        return path.open("rb")
    except FileNotFoundError:
        raise ConfigError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """The text of a file. Raises `ConfigError`."""
    with opened(path) as file:
        source = DecodedText(io.BytesIO(file.read()), str(path))
    text = "".join(source)
    for note in source.notes:
        logger.warning("%s: %s", path, note)
    return text


def opened_to_upload(path: Path) -> io.BufferedReader:
    if path.is_fifo() or path.is_char_device():
        raise ConfigError(f"{path} is a pipe or a device. Save it as a file with an extension.")
    return opened(path)


def decode_text(data: bytes, name: str, encoding: str | None = None, errors: str = "strict") -> str:
    return "".join(DecodedText(io.BytesIO(data), name, encoding, errors))


def known_encoding(name: str) -> str:
    """Python's own name for an encoding. Raises `ValueError`."""
    try:
        "a".encode(name)  # some codecs, such as base64, are not for text
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding, such as cp1252 or shift_jis") from None
    return codecs.lookup(name).name


def declared_encoding(charset: str | None) -> str | None:
    """What a page or a mail means by `charset`, or None for one that programs claim by default."""
    try:
        name = known_encoding(charset or "ascii")
    except ValueError:
        return None
    return None if name.startswith(("utf", "ascii")) else {"iso8859-1": "cp1252"}.get(name, name)


class DecodedText:
    """The text of a stream in pieces, with LF line ends and no byte-order mark.

    `encoding` is for bytes that are not Unicode. Without it one is guessed, and `notes` says so.
    """

    def __init__(
        self,
        stream: io.BufferedIOBase,
        name: str,
        encoding: str | None = None,
        errors: str = "strict",
    ) -> None:
        self._stream, self._name, self._given, self._errors = stream, name, encoding, errors
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[str]:
        encoding, is_guess = self._encoding()
        decoder = codecs.getincrementaldecoder(encoding)(self._errors)
        lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        data = self._stream.read(_CHUNK)
        while data:
            following = self._stream.read(_CHUNK)
            try:
                text = lines.decode(data, final=not following)
            except UnicodeError:
                raise ConfigError(
                    f"{self._name} is binary, cut short or in mixed encodings: part of it is not "
                    f"{encoding}. If it is text, save it as UTF-8."
                ) from None
            if "\0" in text:
                raise ConfigError(f"{self._name} is not text: it has NUL bytes, like binary data.")
            if is_guess and not self.notes and not text.isascii():
                self.notes.append(
                    f"Its encoding was guessed to be {encoding}, which gives {_examples(text)}. "
                    "If letters or signs are wrong, save the file as UTF-8."
                )
            # Files that were joined have marks in the middle. Ctrl-Z is how DOS ended a file.
            yield text.replace("\ufeff", "").removesuffix("" if following else "\x1a")
            data = following

    def _encoding(self) -> tuple[str, bool]:
        if not (sample := self._sample()):
            return self._given or "utf-8", False
        import chardet

        era, size = chardet.EncodingEra.MODERN_WEB, len(sample)
        found = chardet.detect(sample, encoding_era=era, max_bytes=size, prefer_superset=True)
        encoding = found["encoding"] or "utf-8"
        if encoding.lower().startswith("utf"):
            return encoding, False
        return self._given or encoding, not self._given

    def _sample(self) -> bytes:
        """Without most lines of plain ASCII, which would drown a few words of another script."""
        chunks = iter(partial(self._stream.read, _CHUNK), b"")
        chunk = next((one for one in chunks if not one.isascii() or 0 in one), b"")
        chunk += self._stream.read(_CHUNK // 16)
        self._stream.seek(0)
        if 0 in chunk:
            return chunk
        start = chunk.find(b"\n", _CONTEXT) + 1 or len(chunk)
        lines = chunk[start:].splitlines(keepends=True)
        return chunk[:start] + b"".join(x for x in lines if not x.isascii() or b"charset=" in x)


def _examples(text: str) -> str:
    """A few words by which a reader can tell whether the encoding is right."""
    words = (word for word in _WORD.findall(text) if not word.isascii())
    return ", ".join(map(repr, list(dict.fromkeys(words))[:3]))
