"""Running crawlmon commands as child processes that exit with their parent."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from crawlmon.system.data_directory import DataDirectory

# Otherwise Windows opens a console window for each child process.
NO_CONSOLE_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def build_command_line(*arguments: str) -> list[str]:
    """Return the command line that runs crawlmon with `arguments`, from a package or a frozen bundle."""
    # -P prevents a `crawlmon` directory in the working directory from shadowing the installed package.
    interpreter_arguments = [] if getattr(sys, "frozen", False) else ["-P", "-m", "crawlmon"]
    return [sys.executable, *interpreter_arguments, *arguments]


def spawn_process(
    data_directory: DataDirectory,
    *arguments: str,
    stdout: int | IO[Any] = subprocess.DEVNULL,
    stderr: int | IO[Any] | None = None,
) -> subprocess.Popen[bytes]:
    """Start a crawlmon command on `data_directory`.

    The command must call `watch_parent_pipe`, so that it exits when its stdin is closed.
    """
    return subprocess.Popen(
        build_command_line(*arguments),
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        env=os.environ | {"CRAWLMON_HOME": str(data_directory.path)},
        # A separate process group sends Ctrl+C only to the parent, which stops its children in order.
        # Not a new session: Linux gives each session an equal CPU share, regardless of niceness.
        process_group=0,
        creationflags=NO_CONSOLE_FLAGS,
    )


def send_line(process: subprocess.Popen[bytes], line: bytes) -> None:
    """Write `line` to the stdin of `process`. Write errors are ignored: the caller detects the exit."""
    assert process.stdin
    with suppress(OSError, ValueError):
        process.stdin.write(line + b"\n")
        process.stdin.flush()


def stop_process(process: subprocess.Popen[bytes], timeout_seconds: float = 5.0) -> None:
    """Close the stdin of `process`, and kill it if it has not exited after `timeout_seconds`.

    Does not close its stdout.
    """
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
    try:
        process.wait(timeout_seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def watch_parent_pipe(
    on_closed: Callable[[], object], on_line: Callable[[bytes], object] | None = None
) -> None:
    """Read stdin on a daemon thread. Call `on_line` for each line, and `on_closed` at end of file."""

    # Read from a duplicate: on Windows, a library that inspects stdin on import would block on this read.
    pipe_descriptor = os.dup(0)
    with Path(os.devnull).open("rb") as null_file:
        os.dup2(null_file.fileno(), 0)

    def read_pipe() -> None:
        # Unbuffered: a daemon thread that holds a buffer's lock at exit aborts the interpreter.
        with open(pipe_descriptor, "rb", buffering=0) as pipe:  # noqa: PTH123 (a file descriptor)
            for line in pipe:
                if on_line:
                    on_line(line)
        on_closed()

    threading.Thread(target=read_pipe, name="parent-pipe-reader", daemon=True).start()
