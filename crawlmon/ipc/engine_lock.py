"""The engine lock of a data directory, and the file that reports the engine's storage error."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from crawlmon.model import CrawlmonError
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.priority import lower_process_priority

_ERROR_FILE_BYTES = 512
_CHECK_LOCK_TIMEOUT_SECONDS = 0.5


@contextmanager
def acquire_engine_lock(data_directory: DataDirectory) -> Iterator[None]:
    lock = FileLock(data_directory.engine_lock_path)
    try:
        lock.acquire(timeout=1)  # `is_engine_running` holds the lock briefly.
    except Timeout:
        raise CrawlmonError(f"An engine is already running on {data_directory.path}.") from None
    try:
        write_storage_error(data_directory, "")
        yield
    finally:
        lock.release()


def is_engine_running(data_directory: DataDirectory) -> bool:
    try:
        # Serialize the checks, or one caller would mistake another caller's lock for the engine's.
        with (
            FileLock(
                data_directory.engine_lock_path.with_suffix(".turn"),
                timeout=_CHECK_LOCK_TIMEOUT_SECONDS,
                poll_interval=0.001,
            ),
            FileLock(data_directory.engine_lock_path, blocking=False),
        ):
            return False
    except Timeout:
        return True
    except OSError:
        return False


def lower_priority_if_engine_running(data_directory: DataDirectory) -> None:
    """Leave the CPU to the receiver. The process must hold the store's write lock only briefly."""
    if is_engine_running(data_directory):
        lower_process_priority()


def write_storage_error(data_directory: DataDirectory, error_message: str) -> None:
    """Record `error_message`; an empty one clears it. Overwrites in place, which works on a full disk."""
    with (
        suppress(OSError),
        data_directory.create_private_file(data_directory.engine_error_path).open("r+b") as error_file,
    ):
        error_file.write(error_message.encode()[:_ERROR_FILE_BYTES].ljust(_ERROR_FILE_BYTES))


def read_storage_error(data_directory: DataDirectory) -> str:
    """Return the running engine's storage error, or an empty string if there is none."""
    try:
        return data_directory.engine_error_path.read_text(encoding="utf-8", errors="replace").strip()
    except FileNotFoundError:
        return ""
