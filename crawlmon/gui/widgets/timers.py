from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


def create_timer(
    parent: QObject, interval_ms: int, on_timeout: Callable[[], object], *, single_shot: bool = False
) -> QTimer:
    """Create a timer that calls `on_timeout`. The caller must start it."""
    timer = QTimer(parent)
    timer.setInterval(interval_ms)
    timer.setSingleShot(single_shot)
    timer.timeout.connect(on_timeout)
    return timer
