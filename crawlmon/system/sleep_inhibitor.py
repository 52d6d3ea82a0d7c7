"""Inhibiting automatic system sleep. Screen locking and sleep on lid close are not affected."""

import logging
import threading

from crawlmon.model import Crawl

log = logging.getLogger(__name__)


def should_prevent_sleep(crawl: Crawl, now: float) -> bool:
    """Return whether `crawl` is progressing or being downloaded. A stalled crawl must not drain a battery."""
    if not crawl.has_ended:
        return not crawl.is_stalled(now)
    return (
        not crawl.reconciled
        and crawl.poll_state.error_code is None
        and crawl.poll_state.next_poll_at is not None
    )


class SleepInhibitor:
    def __init__(self) -> None:
        self._thread: _InhibitorThread | None = None

    @property
    def is_active(self) -> bool:
        """Whether the operating system has granted the inhibitor."""
        return self._thread is not None and self._thread.is_granted

    def set_enabled(self, is_enabled: bool) -> None:
        if is_enabled and not self._thread:
            self._thread = _InhibitorThread()
            self._thread.start()
        elif self._thread and not is_enabled:
            self._thread.release_event.set()
            self._thread = None


class _InhibitorThread(threading.Thread):
    """wakepy blocks until the desktop responds, and must exit its mode on the thread that entered it."""

    def __init__(self) -> None:
        super().__init__(name="sleep-inhibitor", daemon=True)
        self.release_event = threading.Event()
        self.is_granted = False

    def run(self) -> None:
        from wakepy import keep

        try:
            with keep.running(on_fail="pass") as mode:
                self.is_granted = mode.active
                if not mode.active:
                    log.info("No sleep inhibition method is available on this system.")
                self.release_event.wait()
        except RuntimeError:  # The desktop session has ended, which also released the inhibitor.
            log.warning("The sleep inhibitor could not be released.")
