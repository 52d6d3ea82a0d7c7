"""Stream processing in bounded memory: batching by size, and writing on a background thread."""

from collections.abc import Callable, Iterable, Iterator

_DEFAULT_BATCH_BYTES = 2 << 20


def iter_batches[T](
    items: Iterable[T], get_size: Callable[[T], int], batch_bytes: int = _DEFAULT_BATCH_BYTES
) -> Iterator[list[T]]:
    """Group `items` into lists, ending each one as soon as its total size reaches `batch_bytes`."""
    batch: list[T] = []
    total_bytes = 0
    for item in items:
        batch.append(item)
        total_bytes += get_size(item)
        if total_bytes >= batch_bytes:
            yield batch
            batch = []
            total_bytes = 0
    if batch:
        yield batch


def write_in_background[T](write: Callable[[T], object], items: Iterable[T]) -> None:
    """Call `write` for each item on a background thread while `items` produces the next one.

    This is faster only if `write` releases the GIL for most of its run time.
    """
    from concurrent.futures import Future, ThreadPoolExecutor  # Slow to import.

    with ThreadPoolExecutor(1, "background-writer") as executor:
        pending_write: Future[object] | None = None
        for item in items:
            if pending_write:
                pending_write.result()
            pending_write = executor.submit(write, item)
        if pending_write:
            pending_write.result()
