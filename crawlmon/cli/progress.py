"""Progress bars and SIGTERM handling for long-running commands."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from crawlmon.utils.progress import ProgressCallback, ignore_progress


@contextmanager
def show_progress(description: str, *, show_bar: bool = True) -> Iterator[ProgressCallback]:
    """Yield a progress callback. Inside the block, SIGTERM raises KeyboardInterrupt, as SIGINT does."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if not (show_bar and sys.stderr.isatty()):
            yield ignore_progress
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress_bar:
            task_id = progress_bar.add_task(description, total=None)
            yield lambda completed, total: progress_bar.update(task_id, completed=completed, total=total)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
