"""Saying why a file cannot be read."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from planfold.tools.files.folder import File
from planfold_graphs.errors import PlanfoldError, ToolError


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Turns whatever a parser raises on a damaged file into a `ToolError` that names the file."""
    try:
        yield
    except PlanfoldError as error:
        message = str(error)
        raise ToolError(message if file.name in message else f"{file.name}: {message}") from None
    except zipfile.BadZipFile:
        raise ToolError(
            f"{file.name} is damaged, has a password, or is not really a {file.suffix} file. "
            "Open it and save it again."
        ) from None
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise ToolError(f"{file.name} cannot be read: {reason or type(error).__name__}") from error


def require_unpacked_size(archive: zipfile.ZipFile, most_bytes: int) -> None:
    """Pictures do not count: they are as large packed as unpacked."""
    parts = (part for part in archive.infolist() if part.file_size > 2 * part.compress_size)
    if sum(part.file_size for part in parts) > most_bytes:
        raise ToolError(f"it unpacks to over {most_bytes // 1_000_000:,} MB. Split it.")
