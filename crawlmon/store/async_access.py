"""Store access from an event loop, such as the GUI's, that must not block on the write lock."""

from collections.abc import Callable

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.async_tasks import run_in_thread


async def run_in_store[T](data_directory: DataDirectory, callback: Callable[[Store], T]) -> T:
    """Run `callback` on a worker thread with its own connection. Cancellation does not interrupt it."""

    def run_callback() -> T:
        with Store(data_directory) as store:
            return callback(store)

    return await run_in_thread(run_callback)
