"""The `now` tool."""

import datetime
import re
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from typing_extensions import TypedDict

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.tool import tool

_OFFSET = re.compile(r"(?:utc|gmt)?\s*([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?")


class Moment(TypedDict):
    datetime: str
    date: str
    time: str
    weekday: str
    timezone: str


@tool
def now(timezone: str = "UTC") -> Moment:
    """The current date and time in a time zone such as Europe/Paris."""
    zone = _zone(timezone.strip() or "UTC")
    moment = datetime.datetime.now(zone).replace(microsecond=0)
    return {
        "datetime": moment.isoformat(),
        "date": moment.date().isoformat(),
        "time": moment.time().isoformat(),
        "weekday": moment.strftime("%A"),
        "timezone": str(zone),
    }


def _zone(name: str) -> datetime.tzinfo:
    if offset := _OFFSET.fullmatch(name.lower()):
        delta = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(-delta if offset[1] == "-" else delta)
    key = name.lower().replace(" ", "_")
    if key in _zones():
        return ZoneInfo(_zones()[key])
    in_city = sorted(zone for known, zone in _zones().items() if known.endswith(f"/{key}"))
    hint = f" Did you mean {in_city[0]}?" if in_city else suggest(name, _zones().values())
    raise ToolError(f"{name[:80]!r} is not an IANA time zone name or a UTC offset.{hint}")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
