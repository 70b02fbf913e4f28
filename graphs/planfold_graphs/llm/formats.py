"""The values of `format` that a model's reply is held to."""

from collections.abc import Callable
from datetime import datetime, time, timedelta

from jsonschema import FormatChecker
from pydantic import AnyUrl, TypeAdapter

FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])


def _add(name: str, read: Callable[[str], object]) -> None:
    FORMATS.checks(name, ValueError)(
        lambda text: not isinstance(text, str) or read(text) is not None
    )


# jsonschema checks these only where further packages happen to be installed.
_add("date-time", datetime.fromisoformat)
_add("time", time.fromisoformat)
_add("duration", TypeAdapter(timedelta).validate_python)
_add("uri", TypeAdapter(AnyUrl).validate_python)
