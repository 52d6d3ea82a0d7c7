"""Running a coroutine from synchronous code, whose thread may have a running event loop, as in a notebook."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

_CANCELLATION_CHECK_INTERVAL_SECONDS = 0.1


def run_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but uses another thread if this one has a running event loop."""
    if not _has_running_loop():
        return asyncio.run(coroutine)
    cancel_callback: Future[Callable[[], object]] = Future()

    async def run_cancellable() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        cancel_callback.set_result(lambda: loop.call_soon_threadsafe(task.cancel))
        return await coroutine

    # On Ctrl+C, `asyncio.run` cancels its main task instead of raising KeyboardInterrupt.
    calling_task = asyncio.current_task()
    cancel_count = calling_task.cancelling() if calling_task else 0
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(asyncio.run, run_cancellable())
        try:
            while not wait([future], _CANCELLATION_CHECK_INTERVAL_SECONDS).done:
                if calling_task and calling_task.cancelling() > cancel_count:
                    raise asyncio.CancelledError
        except BaseException:
            with suppress(RuntimeError):  # The loop has already closed.
                cancel_callback.result()()
            raise
    return future.result()


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
