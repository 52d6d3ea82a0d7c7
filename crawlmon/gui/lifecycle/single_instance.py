"""One GUI instance per data directory. A second one activates the first through the store."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from crawlmon.model import CrawlmonError, StoredRecord
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory

_ACTIVATION_TIMEOUT_SECONDS = 20.0


class ActivationRequest(StoredRecord, frozen=True):
    storage_key = "activation_request"

    is_waiting: bool = False


@contextmanager
def acquire_window_lock(data_directory: DataDirectory) -> Iterator[bool]:
    """Yield False if another instance holds the lock and has activated its window, otherwise True.

    Waits up to `_ACTIVATION_TIMEOUT_SECONDS` for an instance that is exiting.
    """
    lock = FileLock(data_directory.path / "window.lock")
    with suppress(OSError):  # Opening the store reports an unusable data directory, in a dialog.
        data_directory.create_private_file(data_directory.path / "window.lock")
        if not _try_acquire_lock(lock, 0) and _request_activation(data_directory, lock):
            yield False
            return
    try:
        yield True
    finally:
        lock.release()


def _request_activation(data_directory: DataDirectory, lock: FileLock) -> bool:
    """Return True if the other instance acknowledges the request, or False if `lock` is acquired first."""
    deadline = time.monotonic() + _ACTIVATION_TIMEOUT_SECONDS
    with Store(data_directory) as store:
        store.key_values.put(ActivationRequest(is_waiting=True))
        while not _try_acquire_lock(lock, 0.1):
            if not store.key_values.get(ActivationRequest).is_waiting:
                return True
            if time.monotonic() > deadline:
                raise CrawlmonError(
                    f"A window is already open on {data_directory.path}, but it did not respond within "
                    f"{_ACTIVATION_TIMEOUT_SECONDS:.0f} seconds. Close it and try again."
                )
    return False


def _try_acquire_lock(lock: FileLock, timeout_seconds: float) -> bool:
    try:
        lock.acquire(timeout=timeout_seconds)
    except Timeout:
        return False
    return True
