import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from everloop.domain.cron import check_cron, next_cron_time

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


def slots(line, start, count):
    times = [datetime.fromisoformat(start)]
    for _ in range(count):
        times.append(next_cron_time(line, "America/New_York", times[-1]))
    return [f"{time:%m-%d %H:%M}" for time in times[1:]]


def test_a_repeated_local_time_fires_once():
    assert slots("30 1 * * *", "2026-10-31T00:00Z", 3) == ["10-31 05:30", "11-01 05:30", "11-02 06:30"]


@pytest.mark.parametrize("now", ["2026-11-01T05:31Z", "2026-11-01T06:10Z"])
def test_a_repeated_local_time_does_not_fire_again_in_its_second_pass(now):
    assert slots("30 1 * * *", now, 1) == ["11-02 06:30"]


def test_a_skipped_local_time_moves_forward():
    assert slots("30 2 * * *", "2027-03-13T00:00Z", 3) == ["03-13 07:30", "03-14 07:00", "03-15 06:30"]


def test_an_hourly_line_fires_every_real_hour_across_the_change():
    assert slots("0 * * * *", "2026-11-01T04:30Z", 3) == ["11-01 05:00", "11-01 06:00", "11-01 07:00"]


def test_a_stepped_minute_in_a_fixed_hour_follows_the_wall_clock():
    assert slots("*/30 1 * * *", "2026-11-01T00:00Z", 3) == ["11-01 05:00", "11-01 05:30", "11-02 06:00"]
    assert slots("*/30 2 * * *", "2027-03-14T00:00Z", 3) == ["03-14 07:00", "03-15 06:00", "03-15 06:30"]


def clock_changes(zone, year):
    """Return the start of each UTC day of the year in which the zone's offset changes."""
    days = [datetime(year, 1, 1, tzinfo=UTC) + DAY * n for n in range(366)]
    return [a for a, b in pairwise(days) if a.astimezone(zone).utcoffset() != b.astimezone(zone).utcoffset()]


def watch_the_clock(zone, start, end, minutes, hours, weekdays):
    """Return the firing times by looking at the zone's clock once a minute."""

    def matches(reading):
        return reading.minute in minutes and reading.hour in hours and reading.isoweekday() % 7 in weekdays

    fired, time, highest = [], start, start.astimezone(zone).replace(tzinfo=None)
    while (time := time + MINUTE) <= end:
        reading = time.astimezone(zone).replace(tzinfo=None)
        newly_reached = [highest + MINUTE * (n + 1) for n in range((reading - highest) // MINUTE)]
        if matches(reading) if len(hours) == 24 else any(map(matches, newly_reached)):
            fired.append(time)
        highest = max(highest, reading)
    return fired


MINUTES = {"0": [0], "30": [30], "59": [59], "*/30": [0, 30], "*/20": [0, 20, 40], "15,45": [15, 45], "*": range(60)}
HOURS = {"*": range(24), "0-23": range(24), "*/2": range(0, 24, 2), "23-1": [23, 0, 1], "1-3": [1, 2, 3]}
HOURS |= {str(hour): [hour] for hour in (0, 1, 2, 3, 23)}
WEEKDAYS = {"*": range(7), "SUN": [0], "SAT": [6], "FRI-MON": [5, 6, 0, 1]}


@pytest.mark.parametrize(
    ("name", "year"),
    [
        ("Europe/Paris", 2026),
        ("Australia/Lord_Howe", 2026),  # By half an hour.
        ("America/Santiago", 2026),  # At midnight, and back into the day before.
        pytest.param("America/Havana", 2026, marks=pytest.mark.slow),  # Midnight comes twice.
        pytest.param("Antarctica/Troll", 2026, marks=pytest.mark.slow),  # By two hours.
        pytest.param("Pacific/Chatham", 2026, marks=pytest.mark.slow),  # At 2:45.
        pytest.param("Europe/Dublin", 2026, marks=pytest.mark.slow),  # Winter is the exception.
        pytest.param("Pacific/Apia", 2011, marks=pytest.mark.slow),  # A whole day was skipped.
    ],
)
def test_any_line_fires_by_one_rule_across_a_clock_change(name, year):
    zone, chance = ZoneInfo(name), random.Random(name)
    changes = clock_changes(zone, year)
    assert len(changes) >= 2
    for day in changes * 12:
        minute, hour, weekday = (chance.choice(list(field)) for field in (MINUTES, HOURS, WEEKDAYS))
        line, start, end = f"{minute} {hour} * * {weekday}", day - DAY / 4, day + DAY * 1.25
        expected = watch_the_clock(zone, start, end, MINUTES[minute], HOURS[hour], WEEKDAYS[weekday])
        for before, time in pairwise([start, *expected]):
            for after in (before, before + (time - before) * chance.random() * 0.999):
                assert next_cron_time(line, name, after) == time, (line, after)
        assert next_cron_time(line, name, max([start, *expected])) > end, line


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("@hourly", "0 * * * *"),
        (" @Daily\r\n", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        ("@ANNUALLY", "0 0 1 1 *"),
        ("0 9 * * SAT-SUN", "0 9 * * 0,6"),
        ("0 9 * * Friday-Monday", "0 9 * * 0,1,5,6"),
        ("0 9 * January,sept tues,thurs", "0 9 * 1,9 2,4"),
        ("0 9 ? * MON", "0 9 * * 1"),
        ("\ufeff0 9 1 * ?", "0 9 1 * *"),
        ("0 9 * * 6-7", "0 9 * * 0,6"),
        ("0 9 * * 6-0", "0 9 * * 0,6"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * wed,fri-Mon", "0 9 * * 0,1,3,5,6"),
        ("0 9 * * FRI-TUE/2", "0 9 * * 0,2,5"),
        ("0 22-1 1 nov-feb *", "0 0,1,22,23 1 1,2,11,12 *"),
        ("\t0  9\u00a0* * MON - WED , fri ", "0 9 * * 1,2,3,5"),
    ],
)
def test_a_line_is_read_as_people_write_it(written, meant):
    assert slots(check_cron(written), "2026-12-30T00:00Z", 14) == slots(meant, "2026-12-30T00:00Z", 14)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("0 0 9 * * *", "six fields, which is ambiguous"),
        ("0 9 * * * 2030", "six fields, which is ambiguous"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "give that in timezone"),
        ("0 9 * * monthly", "Bad day-of-week"),
        ("@reboot", "none of @hourly"),
        ("@every 5m", "give every_seconds"),
        ("0 25-2 * * *", "Bad hour"),
        ("0 9 * * 8-1", "Bad day-of-week"),
        ("0 9 * * FRI-MON/0", "Bad day-of-week"),
        (" ", "Wrong number of fields"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(line, named):
    with pytest.raises(ValueError, match=named):
        check_cron(line)


def test_a_stored_line_may_start_with_seconds():
    line = check_cron("15 0 9 * * *", may_have_seconds=True)
    midnight = datetime(2030, 1, 1, tzinfo=UTC)
    assert next_cron_time(line, "Asia/Tokyo", midnight) == midnight + timedelta(seconds=15)
