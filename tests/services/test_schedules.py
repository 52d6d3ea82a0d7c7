from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from crawlmon.model import CrawlmonError
from crawlmon.services import schedules
from crawlmon.services.schedules import (
    describe_schedule,
    format_run_time,
    get_month_start,
    list_next_run_times,
    validate_schedule,
)

_ZONE = ZoneInfo("Europe/Berlin")


@pytest.fixture(autouse=True)
def _set_local_zone(monkeypatch):
    monkeypatch.setattr(schedules, "get_localzone", lambda: _ZONE)


def parse_time(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("schedule", "now", "expected_times"),
    [
        ("30 2 * * *", "2027-03-27T12:00+01:00", ["2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"]),
        ("30 2 * * *", "2027-10-30T12:00+02:00", ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["2027-11-01T02:30+01:00"]),
        ("0 * * * *", "2027-10-31T01:30+02:00", ["2027-10-31T02:00+02:00", "2027-10-31T02:00+01:00"]),
        ("0 3 * * *", "2027-01-07T03:00+01:00", ["2027-01-08T03:00+01:00"]),
    ],
    ids=["skipped_hour", "repeated_hour", "inside_repeated_hour", "hourly", "exactly_at_run_time"],
)
def test_next_run_times_follow_local_time(schedule, now, expected_times):
    run_times = list_next_run_times(schedule, parse_time(now), len(expected_times))
    assert run_times == list(map(parse_time, expected_times))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Daily", "0 3 * * *"), ("@hourly", "0 * * * *"), (" 5  4 * * * ", "5 4 * * *"), ("", "")],
)
def test_validate_schedule_normalizes_text(text, expected):
    assert validate_schedule(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("often", "five fields"),
        ("* * * * * *", "five fields"),
        ("61 * * * *", "minute"),
        ("0 0 30 2 *", "day"),
    ],
)
def test_validate_schedule_rejects_invalid_text(text, message):
    with pytest.raises(CrawlmonError, match=message):
        validate_schedule(text)


def test_schedule_and_run_times_are_described_in_words():
    now = parse_time("2027-01-07T23:30+01:00")
    run_times = [
        "2027-01-07T23:45+01:00",
        "2027-01-07T23:15+00:00",
        "2027-01-11T03:00+01:00",
        "2027-02-01T03:00+01:00",
    ]
    assert [format_run_time(parse_time(text), now) for text in run_times] == [
        "today at 23:45",
        "tomorrow at 00:15",
        "Monday at 03:00",
        "1 February 2027 at 03:00",
    ]
    assert describe_schedule("0 3 * * 1") == "At 03:00 on Monday"


def test_month_starts_at_local_midnight():
    assert get_month_start(parse_time("2027-03-31T12:00+02:00")) == parse_time("2027-03-01T00:00+01:00")
