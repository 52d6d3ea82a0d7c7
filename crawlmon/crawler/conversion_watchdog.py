"""Keeps a page that crashes or hangs a native parser from stopping the crawl permanently."""

import faulthandler
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_CONVERSION_TIMEOUT_SECONDS = 60
_TIMER_REUSE_SECONDS = 1  # Each timer is a thread, so consecutive conversions share one.


class ConversionWatchdog:
    """Records the URL being converted in a file, and ends the process if the conversion takes too long."""

    def __init__(self, marker_path: Path) -> None:
        marker_path.touch()
        self._marker = marker_path.open("r+b", buffering=0)
        # The URL that the previous process was converting when it died; empty if there was none.
        self.interrupted_url = self._marker.readline().decode(errors="replace").strip()
        self._null_output = Path(os.devnull).open("wb")  # noqa: SIM115
        self._restart_timer_at = 0.0
        self._write_marker("")

    def cancel_timer(self) -> None:
        """Call periodically between conversions, and before any other long computation."""
        faulthandler.cancel_dump_traceback_later()
        self._restart_timer_at = 0.0

    def close(self) -> None:
        self.cancel_timer()
        self._marker.close()
        self._null_output.close()

    @contextmanager
    def watch_conversion(self, url: str) -> Iterator[None]:
        self._write_marker(url)
        if time.monotonic() >= self._restart_timer_at:
            # Unlike a Python timer, this one fires while native code holds the GIL.
            faulthandler.dump_traceback_later(_CONVERSION_TIMEOUT_SECONDS, exit=True, file=self._null_output)
            self._restart_timer_at = time.monotonic() + _TIMER_REUSE_SECONDS
        try:
            yield
        finally:
            self._write_marker("")

    def _write_marker(self, url: str) -> None:
        self._marker.seek(0)
        self._marker.write(f"{url}\n".encode())
