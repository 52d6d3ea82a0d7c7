"""Progress reporting for long-running operations."""

from collections.abc import Callable

# Called with the completed count and the total count. It may raise to cancel the operation.
type ProgressCallback = Callable[[int, int], object]


def ignore_progress(_completed_count: int, _total_count: int) -> None:
    """A `ProgressCallback` that does nothing."""


def split_progress(on_progress: ProgressCallback, phase_count: int) -> list[ProgressCallback]:
    """Return one callback per consecutive phase. Each covers an equal part of the range of `on_progress`."""

    def create_callback(phase_index: int) -> ProgressCallback:
        def report_progress(completed_count: int, total_count: int) -> object:
            total_count = max(total_count, 1)
            return on_progress(phase_index * total_count + completed_count, phase_count * total_count)

        return report_progress

    return list(map(create_callback, range(phase_count)))
