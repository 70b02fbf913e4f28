from datetime import UTC, datetime, timedelta

import pytest

from planfold.tools.clock import now
from planfold_graphs.errors import ToolError


@pytest.mark.parametrize(
    ("zone", "name", "hours"),
    [
        ("", "UTC", 0),
        ("Asia/Tokyo", "Asia/Tokyo", 9),
        (" asia/hong kong ", "Asia/Hong_Kong", 8),
        ("UTC+5:30", "UTC+05:30", 5.5),
        ("-0800", "UTC-08:00", -8),
        ("GMT+2", "UTC+02:00", 2),
    ],
)
def test_tells_the_time_in_a_zone(zone, name, hours):
    before = datetime.now(UTC).replace(microsecond=0)
    result = now(zone)
    moment = datetime.fromisoformat(result["datetime"])
    assert before <= moment <= datetime.now(UTC)
    assert moment.utcoffset() == timedelta(hours=hours)
    assert result["timezone"] == name
    assert result["datetime"].startswith(f"{result['date']}T{result['time']}")


@pytest.mark.parametrize(
    ("zone", "hint"),
    [("Tokyo", "Asia/Tokyo"), ("Europe/Pariss", "Europe/Paris"), ("../zone", "not an IANA")],
)
def test_an_unknown_zone_gets_a_hint(zone, hint):
    with pytest.raises(ToolError, match=hint):
        now(zone)
