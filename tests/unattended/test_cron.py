import random
from datetime import datetime

import pytest

from planfold.runs.cron import Cron
from planfold_graphs.errors import RequestError

SPRING, AUTUMN = "2027-03-28T00:45:00+01:00", "2027-10-31T00:45:00+02:00"


def seconds(time):
    return int(datetime.fromisoformat(time).timestamp())


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("0 9 * * *", "2027-03-27T00:00Z", "27T09:00:00+01 28T09:00:00+02"),
        ("0 9 * * *", "2027-10-30T00:00Z", "30T09:00:00+02 31T09:00:00+01"),
        ("30 2 * * *", SPRING, "28T03:00:00+02 29T02:30:00+02"),
        ("30 2 * * * 15", SPRING, "28T03:00:15+02 29T02:30:15+02"),
        ("0,30 2,3 * * *", SPRING, "28T03:00:00+02 28T03:30:00+02 29T02:00:00+02"),
        ("0 * * * *", SPRING, "28T01:00:00+01 28T03:00:00+02 28T04:00:00+02"),
        ("30 2 * * *", AUTUMN, "31T02:30:00+02 01T02:30:00+01"),
        ("30 2 * * * 15", AUTUMN, "31T02:30:15+02 01T02:30:15+01"),
        ("30 2 * * *", "2027-10-31T02:10:00+01:00", "01T02:30:00+01"),
        ("0 * * * *", AUTUMN, "31T01:00:00+02 31T02:00:00+02 31T02:00:00+01 31T03:00:00+01"),
        ("* * * * * */40", SPRING, "28T00:45:40+01 28T00:46:00+01"),
    ],
)
def test_the_times_across_changes_of_the_clocks(expression, start, expected):
    cron, time, found = Cron(expression, "Europe/Paris"), seconds(start), []
    for _ in expected.split():
        found.append(cron.local(time := cron.after(time))[8:-3])

    assert found == expected.split()


@pytest.mark.parametrize("expression", ["30 2 * * *", "*/20 * * * * 5,50", "0 1-3 * * SUN"])
@pytest.mark.parametrize("start", [SPRING, AUTUMN])
def test_the_time_after_an_outage_is_the_last_that_was_missed(expression, start):
    cron, rng = Cron(expression, "Europe/Paris"), random.Random(1)
    times = [cron.after(seconds(start))]
    while times[-1] < times[0] + 100_000:
        times.append(cron.after(times[-1]))

    for now in [*times[:4], *(times[0] + rng.uniform(0, 10**5) ** rng.random() for _ in range(9))]:
        assert cron.latest(times[0], now) == max(time for time in times if time <= now)


@pytest.mark.parametrize(
    ("expression", "zone", "said"),
    [
        ("@daily", "UTC", "needs 5 or 6 fields, and has 1"),
        ("0 25 * * *", "UTC", "bad hour"),
        ("0 9 * * * 60", "UTC", "bad second"),
        ("0 9 30 2 *", "UTC", "bad day-of-month"),
        ("0 9 * * ²L", "UTC", "bad day-of-week"),
        ("0 9 */31 * 1#5", "UTC", "never comes"),
        ("0 9 * * *", "Europe/Pariss", "Did you mean Europe/Paris"),
        ("0 9 * * *", "+02:00", "Give a name such as"),
        ("0 9 * * *", "localtime", "no time zone"),
    ],
)
def test_what_cannot_be_read_is_named(expression, zone, said):
    with pytest.raises(RequestError, match=said):
        Cron(expression, zone).after(0)
