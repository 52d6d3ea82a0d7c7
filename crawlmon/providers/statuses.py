"""The mapping from providers' status names to `JobStatus`."""

from crawlmon.model import FailureKind, JobStatus, PageFailure

_NAMES_BY_STATUS = {
    JobStatus.RUNNING: "active crawling discovering pending processing queued running scraping started",
    JobStatus.COMPLETED: "completed done finished",
    JobStatus.FAILED: "error failed",
    JobStatus.CANCELLED: "canceled cancelled",
}
STATUS_BY_NAME = {name: status for status, names in _NAMES_BY_STATUS.items() for name in names.split()}

# Event type suffixes that end a job. "error" is excluded, because an error event need not be terminal.
TERMINAL_STATUS_BY_EVENT = {
    name: STATUS_BY_NAME[name] for name in ("completed", "failed", "canceled", "cancelled")
}


def parse_status(name: str) -> JobStatus:
    """Raise ValueError if `name` is unknown, because a wrong default could end a crawl early."""
    if status := STATUS_BY_NAME.get(name.lower()):
        return status
    raise ValueError(f"unknown status {name!r}")


def build_unfetched_failure(url: str, status: JobStatus) -> PageFailure:
    """Return the failure of a `url` that was still queued when its job ended with `status`."""
    kind = FailureKind.FAILED if status is JobStatus.FAILED else FailureKind.CANCELLED
    return PageFailure(url, "The job ended before the URL was fetched", "NOT_FETCHED", kind)
