"""Detection of system sleep and wall clock changes."""

_JUMP_THRESHOLD_SECONDS = 10.0


class ClockJumpDetector:
    """Uses only the wall clock, which advances during sleep on every platform."""

    def __init__(self) -> None:
        self._previous_timestamp: float | None = None

    def detect_jump(self, now: float) -> bool:
        """Return whether the clock jumped since the previous call. Call several times per second."""
        previous_timestamp = self._previous_timestamp
        self._previous_timestamp = now
        return previous_timestamp is not None and not -1 < now - previous_timestamp < _JUMP_THRESHOLD_SECONDS
