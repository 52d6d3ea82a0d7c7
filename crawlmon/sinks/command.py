"""Runs a user's command without a shell, with a timeout and without crawlmon's secrets."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

import psutil

from crawlmon.system.processes import NO_CONSOLE_FLAGS

MAX_OUTPUT_BYTES = 16_384
_POLL_INTERVAL_SECONDS = 0.1  # An uninterrupted wait would delay the KeyboardInterrupt of a cancellation.
_OUTPUT_DRAIN_TIMEOUT_SECONDS = 1.0  # A background process that the command started can hold the pipe open.
_PRIVATE_VARIABLE_PREFIXES = ("CRAWLMON_", "NGROK_AUTHTOKEN", "_PYI_")


class CommandResult(NamedTuple):
    error_message: str  # Empty if the command exited with code 0.
    output: str = ""  # The last MAX_OUTPUT_BYTES of standard output and standard error.


def run_command(
    arguments: Sequence[str], variables: Mapping[str, str], working_directory: str, timeout_seconds: float
) -> CommandResult:
    """Run `arguments` with `variables` added to the environment. Call it on the main thread.

    After `timeout_seconds`, or on an exception, the command and its descendants are killed.
    """
    output = bytearray()
    with ExitStack() as stack:
        with _defer_interrupt():  # An interrupt inside Popen would leave the command running.
            try:
                process = subprocess.Popen(
                    arguments,
                    bufsize=0,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=working_directory,
                    env=_build_environment() | dict(variables),
                    start_new_session=True,  # No controlling terminal, so a password prompt fails at once.
                    creationflags=NO_CONSOLE_FLAGS,
                )
            except OSError as error:
                return CommandResult(
                    f"The command cannot be started: {error.strerror}: {error.filename or arguments[0]}"
                )
            stack.callback(_kill_if_running, process)
        reader = threading.Thread(target=_read_output, args=(process.stdout, output), daemon=True)
        reader.start()
        deadline = time.monotonic() + timeout_seconds
        while process.returncode is None and time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_INTERVAL_SECONDS)
        exit_code = process.poll()
    reader.join(_OUTPUT_DRAIN_TIMEOUT_SECONDS)
    return CommandResult(_describe_exit(exit_code), output[-MAX_OUTPUT_BYTES:].decode(errors="replace"))


@contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Handle a SIGINT that arrives during the block after it."""
    pending_signals: list[int] = []
    previous_handler = signal.signal(signal.SIGINT, lambda number, _: pending_signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if pending_signals:
            signal.raise_signal(signal.SIGINT)


def _build_environment() -> dict[str, str]:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_PRIVATE_VARIABLE_PREFIXES)
    }
    if getattr(sys, "frozen", False):  # PyInstaller points the loader at the libraries of the bundle.
        environment.pop("LD_LIBRARY_PATH", None)
        if original_path := environment.pop("LD_LIBRARY_PATH_ORIG", None):
            environment["LD_LIBRARY_PATH"] = original_path
    return environment


def _read_output(pipe: IO[bytes], output: bytearray) -> None:
    with pipe:
        while chunk := pipe.read(MAX_OUTPUT_BYTES):
            output += chunk
            del output[:-MAX_OUTPUT_BYTES]


def _kill_if_running(process: subprocess.Popen[bytes]) -> None:
    """Kill `process` and its descendants."""
    if process.poll() is not None:
        return
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
    if sys.platform != "win32":
        with suppress(OSError):  # The group includes descendants whose parent has exited.
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    process.wait()


def _describe_exit(exit_code: int | None) -> str:
    if exit_code is None:
        return "The command timed out, and was killed."
    if exit_code < 0:
        return f"The command was terminated by signal {-exit_code}."
    return f"The command exited with code {exit_code}." if exit_code else ""
