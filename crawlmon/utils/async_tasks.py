"""Named background tasks with an owner and logged exceptions."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

log = logging.getLogger(__name__)


class TaskSet:
    """Holds references to tasks until they finish, and cancels them on `close`.

    Unlike in a TaskGroup, an exception in one task does not cancel the others.
    """

    def __init__(self, on_failure: Callable[[BaseException], object] | None = None) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._on_failure = on_failure

    def start[T](self, name: str, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.get_event_loop().create_task(coroutine, name=name)
        self._running.add(task)
        task.add_done_callback(self._on_done)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def close(self) -> None:
        self.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", task.get_name(), exc_info=error)
            if self._on_failure:
                self._on_failure(error)


async def run_in_thread[T](function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but on a daemon thread.

    A `function` that never returns, such as a keyring prompt, therefore cannot block process exit.
    """
    return await asyncio.wrap_future(start_daemon_thread(function))


def start_daemon_thread[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` on a daemon thread, and return the future of its result."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future
