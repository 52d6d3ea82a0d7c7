"""Errors of the store, and their messages."""

import apsw

from crawlmon.model import CrawlmonError

_CORRUPTION_MESSAGE = (
    "The store is damaged, and was not modified. Run `crawlmon doctor`, restore a backup, "
    "or move the store.db* files out of the data directory."
)
_STORAGE_ERROR_MESSAGES: dict[type[Exception], str] = {
    apsw.FullError: "The disk is full. Free some space; no stored data was lost.",
    apsw.BusyError: "Another program is holding the store's write lock. Close it, and crawlmon resumes.",
    apsw.ReadOnlyError: "The data directory is read-only.",
    apsw.CantOpenError: "The store cannot be opened. Check that the data directory is writable.",
    apsw.IOError: "An I/O error occurred on crawlmon's store. The disk may be full.",
    apsw.CorruptError: _CORRUPTION_MESSAGE,
    apsw.NotADBError: _CORRUPTION_MESSAGE,
}

# Failures of the disk or the database file, as opposed to errors caused by the data being written.
STORAGE_ERRORS = tuple(_STORAGE_ERROR_MESSAGES)
# The errors that `format_error` can explain to the user. Any other exception is a bug.
USER_FACING_ERRORS: tuple[type[Exception], ...] = (CrawlmonError, *STORAGE_ERRORS)


class StoreError(CrawlmonError):
    pass


class CrawlDeletedError(StoreError):
    def __init__(self) -> None:
        super().__init__("This crawl has been deleted.")


class DamagedDataError(StoreError):
    def __init__(self, subject: str, *, can_refetch: bool = False) -> None:
        advice = " Sync the crawl, or import its file again, to replace it." if can_refetch else ""
        super().__init__(f"{subject} is damaged: it does not match its checksum.{advice}")


def format_error(error: Exception) -> str:
    """Return the message for `error`, which is one of `USER_FACING_ERRORS`."""
    return _STORAGE_ERROR_MESSAGES.get(type(error), str(error))
