import asyncio
import os
import signal
import sys
import threading
import traceback
from contextlib import closing

import pytest

from crawlmon.utils.blocking import run_coroutine


def run_in_plain_loop(coroutine):
    """Unlike `asyncio.run`, keeps the SIGINT handler that raises KeyboardInterrupt, as a notebook does."""
    with closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(coroutine)


def is_main_thread_waiting():
    frames = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident])
    return [frame.name for frame in frames[-4:-2]] == ["run_coroutine", "wait"]


@pytest.mark.skipif(os.name == "nt", reason="Needs pthread_kill.")
@pytest.mark.parametrize("run_loop", [run_in_plain_loop, asyncio.run])
@pytest.mark.usefixtures("default_sigint_handler")
def test_run_coroutine_cancels_on_sigint_under_running_event_loop(run_loop):
    cancelled = threading.Event()

    async def interrupt_caller():
        try:
            while not is_main_thread_waiting():  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async def run_cell():
        run_coroutine(interrupt_caller())

    with pytest.raises(KeyboardInterrupt):
        run_loop(run_cell())
    assert cancelled.is_set()
