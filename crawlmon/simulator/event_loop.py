"""The thread and event loop that run a simulator."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any


class ConditionNotifier:
    """Lets tasks wait for a condition on state that other tasks change."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify_all(self) -> None:
        self._event.set()

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._event.clear()
            await self._event.wait()


class LoopThread:
    """Owns a simulator's tasks. If one raises, the others are cancelled and `stop` raises the exception."""

    def __init__(self, name: str) -> None:
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._supervise_tasks()), name=name, daemon=True
        )
        self._ready_event = threading.Event()
        self._exit_future: Future[None] = Future()
        self._task_group = asyncio.TaskGroup()
        self._stop_event = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        self._thread.start()
        self._ready_event.wait()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()
        self._exit_future.result()

    def run_coroutine[T](self, coroutine: Coroutine[Any, Any, T], timeout_seconds: float | None = None) -> T:
        """Run `coroutine` on the loop and return its result. Call this from another thread."""
        if not self._thread.is_alive():
            coroutine.close()
            raise RuntimeError("The simulator is not running: use it in a `with` block.")
        future = asyncio.run_coroutine_threadsafe(asyncio.wait_for(coroutine, timeout_seconds), self._loop)
        futures: list[Future[Any]] = [future, self._exit_future]
        wait(futures, return_when=FIRST_COMPLETED)
        if not future.done() or future.cancelled():
            raise RuntimeError("The simulator has stopped.") from self._exit_future.exception()
        return future.result()

    def spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` as a background task. Call this on the loop thread."""
        if self._stop_event.is_set() or self._exit_future.done():
            coroutine.close()
            return
        task = self._task_group.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _supervise_tasks(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with self._task_group:
                self._ready_event.set()
                await self._stop_event.wait()
                for task in self._tasks:
                    task.cancel()
        except Exception as error:
            self._exit_future.set_exception(error)
            await self._stop_event.wait()  # Other threads can still call `run_coroutine`.
        else:
            self._exit_future.set_result(None)
