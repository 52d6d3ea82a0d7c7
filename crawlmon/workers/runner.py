"""Runs a WorkerTask in a subprocess, so that it does not block the caller's event loop.

The parent writes the task as one line to the worker's stdin, and reads WorkerMessage lines from its stdout.
"""

import _thread
import asyncio
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Raw, Struct

from crawlmon.analysis import Comparison
from crawlmon.export import ExportReport, ExportRequest, OutputExistsError
from crawlmon.importers import ImportReport
from crawlmon.model import CrawlmonError
from crawlmon.store import Store
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.system import processes
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.progress import ProgressCallback, ignore_progress
from crawlmon.workers.tasks import CompareTask, ExportTask, ImportTask, WorkerTask, decode_task, encode_task

_PROGRESS_INTERVAL_SECONDS = 0.1
_STOP_TIMEOUT_SECONDS = 10.0


class WorkerMessage(Struct, omit_defaults=True):
    """A progress update, or the final message, which has either `result` or `error_message`."""

    progress: tuple[int, int] | None = None
    result: Raw = Raw()
    error_message: str = ""
    output_exists: bool = False  # Whether the error is an OutputExistsError.


async def run_export(
    data_directory: DataDirectory, request: ExportRequest, on_progress: ProgressCallback = ignore_progress
) -> ExportReport:
    return await run_in_subprocess(data_directory, ExportTask(request), on_progress)


async def run_import(
    data_directory: DataDirectory, path: Path, on_progress: ProgressCallback = ignore_progress
) -> ImportReport:
    return await run_in_subprocess(data_directory, ImportTask(os.fsencode(path)), on_progress)


async def run_comparison(
    data_directory: DataDirectory,
    old_crawl_id: int,
    new_crawl_id: int,
    on_progress: ProgressCallback = ignore_progress,
) -> Comparison:
    return await run_in_subprocess(data_directory, CompareTask(old_crawl_id, new_crawl_id), on_progress)


async def run_in_subprocess[R](
    data_directory: DataDirectory, task: WorkerTask[R], on_progress: ProgressCallback = ignore_progress
) -> R:
    """Run `task` in a worker process and return its result. Raises CrawlmonError if the task fails.

    `on_progress` is called on the caller's event loop. On cancellation, the worker is stopped and its
    partial output is removed before CancelledError propagates.
    """
    loop = asyncio.get_running_loop()
    encoded_task = encode_task(task)
    is_cancelled = False

    def forward_progress(completed: int, total: int) -> None:
        if not is_cancelled:
            on_progress(completed, total)

    def exchange_messages(process: subprocess.Popen[bytes]) -> R:
        assert process.stdout
        processes.send_line(process, encoded_task)
        final_message = None
        with process.stdout:
            for line in process.stdout:
                if not line.endswith(b"\n"):  # The worker was killed during a write.
                    break
                message = msgspec.json.decode(line, type=WorkerMessage)
                if message.progress is None:
                    final_message = message
                elif not is_cancelled:
                    loop.call_soon_threadsafe(forward_progress, *message.progress)
        processes.stop_process(process, _STOP_TIMEOUT_SECONDS)
        if final_message is None:
            task.remove_partial_output()
            raise CrawlmonError(
                f"The worker process exited without a result (exit code {process.returncode})."
            )
        if final_message.output_exists:
            raise OutputExistsError(final_message.error_message)
        if final_message.error_message:
            raise CrawlmonError(final_message.error_message)
        return msgspec.json.decode(final_message.result, type=task.result_type)

    process = processes.spawn_process(data_directory, "work", stdout=subprocess.PIPE)
    result_future = loop.run_in_executor(None, exchange_messages, process)
    try:
        await asyncio.wait([result_future])
    except asyncio.CancelledError:
        is_cancelled = True
        stop_coroutine = asyncio.to_thread(processes.stop_process, process, _STOP_TIMEOUT_SECONDS)
        await asyncio.gather(stop_coroutine, result_future, return_exceptions=True)
        raise
    return result_future.result()


def run_worker_process(
    data_directory: DataDirectory, input_stream: IO[bytes], output_stream: IO[bytes]
) -> None:
    """Run the task on the first line of `input_stream`, and interrupt it if the parent closes the pipe."""
    task_line = input_stream.readline()
    if not task_line.endswith(b"\n"):
        return
    task = decode_task(task_line)
    last_progress_at = 0.0

    def send_message(message: WorkerMessage) -> None:
        output_stream.write(msgspec.json.encode(message) + b"\n")
        output_stream.flush()

    def send_progress(completed: int, total: int) -> None:
        nonlocal last_progress_at
        if time.monotonic() - last_progress_at > _PROGRESS_INTERVAL_SECONDS:
            last_progress_at = time.monotonic()
            send_message(WorkerMessage(progress=(completed, total)))

    with suppress(KeyboardInterrupt, BrokenPipeError):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.watch_parent_pipe(_thread.interrupt_main)
        try:
            with Store(data_directory) as store:
                result = task.execute_task(store, send_progress)
                final_message = WorkerMessage(result=Raw(msgspec.json.encode(result)))
        except USER_FACING_ERRORS as error:
            final_message = WorkerMessage(
                error_message=format_error(error), output_exists=isinstance(error, OutputExistsError)
            )
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        send_message(final_message)
