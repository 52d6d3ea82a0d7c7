"""Network calls and delays that a deadline, or the KeyboardInterrupt of a worker's cancellation, can end."""

import time
from collections.abc import Callable
from concurrent.futures import wait

from crawlmon.utils.async_tasks import start_daemon_thread

_POLL_INTERVAL_SECONDS = 0.1  # An uninterrupted wait would delay the KeyboardInterrupt.


def call_before_deadline[T](function: Callable[[], T], deadline: float) -> T:
    """Call `function` on a daemon thread, and abandon it with TimeoutError at the monotonic `deadline`."""
    if time.monotonic() >= deadline:
        raise TimeoutError
    future = start_daemon_thread(function)
    while not wait([future], _POLL_INTERVAL_SECONDS).done:
        if time.monotonic() >= deadline:
            raise TimeoutError
    return future.result()


def sleep_interruptibly(seconds: float) -> None:
    wake_time = time.monotonic() + seconds
    while (remaining_seconds := wake_time - time.monotonic()) > 0:
        time.sleep(min(remaining_seconds, _POLL_INTERVAL_SECONDS))
