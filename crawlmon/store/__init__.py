"""Persistent state, which crawlmon's processes also communicate through. Contains all SQL on `store.db`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from crawlmon.store.database import write_transaction
from crawlmon.store.opening import open_store
from crawlmon.store.repositories import Repositories
from crawlmon.store.transaction import Transaction
from crawlmon.system.data_directory import DataDirectory


class Store(Repositories):
    """One connection to `store.db`, for one thread at a time. Raises StoreError if it cannot be opened."""

    def __init__(self, data_directory: DataDirectory, *, read_only: bool = False) -> None:
        super().__init__(open_store(data_directory, read_only=read_only))
        self.data_directory = data_directory
        self.is_read_only = read_only

    @contextmanager
    def write(self, now: float | None = None) -> Iterator[Transaction]:
        """Modify crawls in one transaction, which is committed when the block exits without an exception."""
        with write_transaction(self.db):
            transaction = Transaction(self, time.time() if now is None else now)
            yield transaction
            transaction.save_crawls()

    def get_data_version(self) -> int:
        """Return a value that changes when another connection commits. Cheap enough for frequent polling."""
        return int(self.db.pragma("data_version"))

    def get_size_on_disk(self) -> int:
        return sum(file.stat().st_size for file in self.data_directory.path.glob("*.db*"))

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
