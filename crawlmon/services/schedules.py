"""Cron schedules in local time: validation, next run times, descriptions and cost."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import islice, takewhile

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone, reload_localzone

from crawlmon.model import CrawlmonError, Source
from crawlmon.model.site import SiteSettings
from crawlmon.services.request_summary import estimate_credits
from crawlmon.utils.formatting import SECONDS_PER_DAY, pluralize

SCHEDULE_PRESETS = {
    "hourly": "0 * * * *",
    "daily": "0 3 * * *",
    "weekly": "0 3 * * 1",
    "monthly": "0 3 1 * *",
}
SCHEDULE_NOTICE = (
    "Scheduled runs start only while crawlmon is running. Runs that were missed meanwhile become one run."
)

_CRON_FIELD_COUNT = 5
_MAX_SCHEDULE_CHARACTERS = 200
_COST_PERIOD_DAYS = 30
_DAYS_PER_WEEK = 7


def validate_schedule(schedule: str) -> str:
    """Return the cron expression of `schedule`, which may name a preset. An empty one stays empty."""
    expression = " ".join(schedule.split())
    expression = SCHEDULE_PRESETS.get(expression.lower().removeprefix("@"), expression)
    if not expression:
        return ""
    prefix = f"The schedule {expression[:_MAX_SCHEDULE_CHARACTERS]!r}"
    if len(expression.split()) != _CRON_FIELD_COUNT or len(expression) > _MAX_SCHEDULE_CHARACTERS:
        raise CrawlmonError(
            f"{prefix} is neither a preset ({', '.join(SCHEDULE_PRESETS)}) nor a cron expression with five "
            "fields, such as '30 6 * * 1-5'."
        )
    try:
        first_run = next(CronSim(expression, datetime.now(_get_local_zone())), None)
    except CronSimError as error:
        raise CrawlmonError(f"{prefix} is not a valid cron expression: {str(error).lower()}.") from None
    if first_run is None:
        raise CrawlmonError(f"{prefix} matches no date.")
    return expression


def describe_schedule(schedule: str) -> str:
    """Return a phrase such as "At 03:00 on Monday"."""
    return CronSim(schedule, datetime.now(_get_local_zone())).explain() if schedule else "Manual"


def list_next_run_times(schedule: str, now: float, count: int, zone: tzinfo | None = None) -> list[float]:
    """Return the first `count` times after `now`. `zone` defaults to the local time zone."""
    return list(islice(_iter_run_times(schedule, now, zone), count))


def compute_next_run_time(schedule: str, now: float) -> float | None:
    with suppress(LookupError, ValueError):
        reload_localzone()  # The computer can change its time zone while an engine runs.
    return next(_iter_run_times(schedule, now), None)


def format_run_time(timestamp: float, now: float) -> str:
    """Return a phrase such as "tomorrow at 03:00", in local time."""
    zone = _get_local_zone()
    run_time = datetime.fromtimestamp(timestamp, zone)
    day_count = (run_time.date() - datetime.fromtimestamp(now, zone).date()).days
    if day_count in (-1, 0, 1):
        day = ("yesterday", "today", "tomorrow")[day_count + 1]
    elif 0 < day_count < _DAYS_PER_WEEK:
        day = f"{run_time:%A}"
    else:
        day = f"{run_time.day} {run_time:%B %Y}"
    return f"{day} at {run_time:%H:%M}"


def get_month_start(now: float) -> float:
    """Return the start of the local calendar month that contains `now`."""
    local_time = datetime.fromtimestamp(now, _get_local_zone())
    return local_time.replace(day=1, hour=0, minute=0, second=0, microsecond=0).timestamp()


def describe_schedule_cost(source: Source, settings: SiteSettings, now: float) -> str:
    """Return the maximum cost of the schedule as sentences, or "" without a schedule or a known price."""
    if not settings.schedule or (run_credits := estimate_credits(source, settings.request)) is None:
        return ""
    end = now + _COST_PERIOD_DAYS * SECONDS_PER_DAY
    run_count = sum(1 for _ in takewhile(lambda time: time <= end, _iter_run_times(settings.schedule, now)))
    total_credits = run_count * run_credits
    text = (
        f"In the next {_COST_PERIOD_DAYS} days, the schedule costs up to "
        f"{pluralize(total_credits, 'credit')} ({pluralize(run_count, 'run')} of up to "
        f"{run_credits:,}), plus retries."
    )
    if (budget := settings.monthly_credit_budget) is not None and total_credits > budget:
        text += f" Runs that could exceed the monthly budget of {budget:,} are skipped."
    return text


def _iter_run_times(schedule: str, now: float, zone: tzinfo | None = None) -> Iterator[float]:
    if schedule:
        run_times = CronSim(schedule, datetime.fromtimestamp(now, zone or _get_local_zone()))
        # In the hour that repeats when daylight saving time ends, a later local time can be in the past.
        yield from (timestamp for run_time in run_times if (timestamp := run_time.timestamp()) > now)


def _get_local_zone() -> tzinfo:
    try:
        return get_localzone()
    except LookupError, ValueError:  # TZ is a POSIX rule, or the system's settings conflict.
        return datetime.now().astimezone().tzinfo or UTC
