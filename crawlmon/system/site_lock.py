"""The lock that serializes the work on one site across processes. A killed process releases it."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from crawlmon.model import CrawlmonError
from crawlmon.system.data_directory import DataDirectory

_DEFAULT_TIMEOUT_SECONDS = 600.0


class SiteBusyError(CrawlmonError):
    """Another thread or process holds the site's lock."""


@contextmanager
def acquire_site_lock(
    data_directory: DataDirectory, site_id: int, timeout_seconds: float = _DEFAULT_TIMEOUT_SECONDS
) -> Iterator[None]:
    """Hold the lock for the block. It is not reentrant. Raises SiteBusyError after `timeout_seconds`."""
    lock = FileLock(data_directory.path / "locks" / f"site-{site_id}.lock", thread_local=False)
    try:
        lock.acquire(timeout=timeout_seconds)
    except Timeout:
        raise SiteBusyError("The site is busy with a run or an export. Try again when it ends.") from None
    try:
        yield
    finally:
        lock.release()
