"""Spaces the requests to one host, within a crawl and across concurrent crawls."""

import asyncio
import hashlib
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from crawlmon.crawler.options import DEFAULT_REQUESTS_PER_SECOND
from crawlmon.crawler.outcomes import UrlError

_LOCK_TIMEOUT_SECONDS = 1
_MAX_RESERVED_SLOTS = 64
_MIN_STALE_RESERVATION_SECONDS = 60


class SlotFile:
    """The time of each host's next free request slot, shared by the crawler processes of a data directory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path.with_suffix(".lock"), timeout=_LOCK_TIMEOUT_SECONDS)

    def reserve_slot(self, host: str, interval_seconds: float) -> float:
        """Return the seconds until the reserved slot, or 0 if the file cannot be locked or written."""
        key = hashlib.sha256(host.encode()).hexdigest()[:16]  # The file outlives a deleted crawl.
        with suppress(OSError), self._lock:
            now = time.time()
            free_times = {
                other: free_at for other, free_at in self._read_free_times().items() if free_at > now
            }
            delay_seconds = free_times.get(key, now) - now
            if delay_seconds > max(_MIN_STALE_RESERVATION_SECONDS, _MAX_RESERVED_SLOTS * interval_seconds):
                delay_seconds = 0  # The system clock was set back.
            free_times[key] = now + delay_seconds + interval_seconds
            self._path.write_bytes(msgspec.json.encode(free_times))
            return delay_seconds
        return 0

    def _read_free_times(self) -> dict[str, float]:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, float])
        return {}


class HostThrottle:
    def __init__(self, host: str, interval_seconds: float, slot_file: SlotFile) -> None:
        self.unreachable_since: float | None = None
        self._host = host
        self._interval_seconds = interval_seconds
        # A crawl that the user slowed down does not slow down the others.
        self._shared_interval_seconds = min(interval_seconds, 1 / DEFAULT_REQUESTS_PER_SECOND)
        self._slot_file = slot_file
        self._lock = asyncio.Lock()
        self._last_request_at = -float("inf")
        self._resume_at = 0.0
        self._rejection: UrlError | None = None

    def apply_crawl_delay(self, seconds: float) -> None:
        self._interval_seconds = max(self._interval_seconds, seconds)
        self._shared_interval_seconds = max(self._shared_interval_seconds, seconds)

    def pause_requests(self, seconds: float, rejection: UrlError | None = None) -> None:
        """Send nothing for `seconds`. With a `rejection`, requests fail with it instead of waiting."""
        if (resume_at := time.monotonic() + seconds) > self._resume_at:
            self._resume_at = resume_at
            self._rejection = rejection

    async def acquire_slot(self) -> None:
        async with self._lock:
            while True:
                now = time.monotonic()
                if self._rejection and now < self._resume_at:
                    raise UrlError(self._rejection.code, str(self._rejection))
                delay = max(self._resume_at, self._last_request_at + self._interval_seconds) - now
                if delay > 0:
                    await asyncio.sleep(delay)
                    continue
                if self._shared_interval_seconds:
                    await asyncio.sleep(
                        self._slot_file.reserve_slot(self._host, self._shared_interval_seconds)
                    )
                if (now := time.monotonic()) >= self._resume_at:  # A pause may have begun during the sleep.
                    self._last_request_at = now
                    return
