"""When a schedule is due. Times are whole seconds since 1970, which no change of clocks moves."""

from bisect import bisect_right
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import RequestError

_FORM = (
    "Give minute, hour, day, month and weekday, and optionally second, "
    'as in "0 9 * * MON" for Mondays at 9:00.'
)


class Cron:
    """A set time that the clocks skip is due as they jump, and one that they repeat is due once."""

    def __init__(self, expression: str, timezone: str) -> None:
        """Raises `RequestError`."""
        fields, self.zone = expression.split(), _zone(timezone)
        if len(fields) not in (5, 6):
            raise RequestError(f"`cron` needs 5 or 6 fields, and has {len(fields)}. {_FORM}")
        try:
            whole = CronSim(" ".join([*fields[5:], *fields[:5]]), datetime.now(UTC))
        except CronSimError as error:
            raise RequestError(f"`cron` cannot be read: {str(error).lower()}. {_FORM}") from None
        self.in_words = whole.explain()
        # Kept apart, since cronsim allows for summer time only where there are five fields.
        self._minutes, self._seconds = " ".join(fields[:5]), sorted(whole.seconds)

    def after(self, time: float) -> int:
        """The first due time that is later. Raises `RequestError` if there is none."""
        start = datetime.fromtimestamp(time // 60 * 60 - 1, self.zone)
        for minute in CronSim(self._minutes, start):
            for second in self._seconds:
                if (due := int(minute.timestamp()) + second) > time:
                    return due
        raise RequestError("`cron` names a day that never comes.")

    def latest(self, first: int, now: float) -> int:
        """The last due time from `first`, which is one, until `now`."""
        return first + bisect_right(range(first, int(now)), now, key=self.after)

    def local(self, time: int) -> str:
        return datetime.fromtimestamp(time, self.zone).isoformat()


def _zone(name: str) -> ZoneInfo:
    if known := _zones().get(name.strip().lower()):
        return ZoneInfo(known)
    hint = suggest(name, _zones().values()) or " Give a name such as Europe/Paris or UTC."
    raise RequestError(f"`timezone`: there is no time zone {name!r}.{hint}")


@cache
def _zones() -> dict[str, str]:
    # `localtime` would be another zone on each worker.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}
