"""Formatting of numbers, times and untrusted text, shared by the GUI and the CLI."""

import re
from datetime import UTC, datetime

SECONDS_PER_DAY = 24 * 60 * 60


def strip_control_characters(text: str) -> str:
    """Replace each run of control, line separator and bidirectional control characters with a space."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+", " ", text)


def pluralize(count: int, noun: str, plural: str = "") -> str:
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def conjugate_was(count: int) -> str:
    return "was" if count == 1 else "were"


def format_duration(seconds: float) -> str:
    seconds = max(round(seconds), 0)
    minutes = round(seconds / 60)
    if seconds < 60:
        return f"{seconds} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 10 * 60 and minutes % 60:
        return f"{minutes // 60} h {minutes % 60} min"
    if minutes < 48 * 60:
        return f"{round(minutes / 60)} h"
    return f"{round(minutes / 60 / 24)} days"


def format_size(byte_count: float) -> str:
    """Format in decimal units, as `--split` parses them: 1 kB is 1,000 bytes."""
    import humanize  # Deferred: most commands print no size.

    return humanize.naturalsize(byte_count)


def to_local_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC).astimezone()


def format_date(timestamp: float, now: float) -> str:
    """Format the day and month of `timestamp`, with the year if it differs from that of `now`."""
    local_time = to_local_datetime(timestamp)
    if local_time.year == to_local_datetime(now).year:
        return f"{local_time.day} {local_time:%b}"
    return f"{local_time.day} {local_time:%b} {local_time.year}"


def format_time(timestamp: float, now: float) -> str:
    """Format the time of day of `timestamp`, with the date if it differs from that of `now`."""
    local_time = to_local_datetime(timestamp)
    if local_time.date() == to_local_datetime(now).date():
        return f"{local_time:%H:%M}"
    return f"{format_date(timestamp, now)} {local_time:%H:%M}"


def format_timestamp(timestamp: float) -> str:
    return f"{to_local_datetime(timestamp):%Y-%m-%d %H:%M:%S}"
