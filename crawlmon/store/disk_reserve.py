"""A file that reserves disk space for deletion, which has to write to the WAL before it frees anything."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from crawlmon.store.database import MAX_WAL_BYTES

# Enough for a purge in small batches, with a checkpoint after each.
MIN_RESERVE_BYTES = 1 << 20
# If the store itself fills the disk, the WAL cannot be reused until a checkpoint has copied it.
_MAX_RESERVE_BYTES = MAX_WAL_BYTES + (8 << 20)
_FREE_BYTES_FOR_MIN_RESERVE = 1 << 30
_LOW_FREE_BYTES = 64 << 20


def is_disk_space_low(directory: Path) -> bool:
    return shutil.disk_usage(directory).free < _LOW_FREE_BYTES


def allocate_reserve(directory: Path) -> None:
    """Create or resize the reserve. It exceeds `MIN_RESERVE_BYTES` only while the disk is nearly full."""
    with (
        suppress(OSError),
        open(_get_path(directory), "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file,
    ):
        current_bytes = file.tell()
        available_bytes = shutil.disk_usage(directory).free + current_bytes
        if available_bytes >= _FREE_BYTES_FOR_MIN_RESERVE:
            target_bytes = MIN_RESERVE_BYTES
        else:
            target_bytes = max(current_bytes, min(available_bytes // 4, _MAX_RESERVE_BYTES))
        if target_bytes < current_bytes:
            file.truncate(target_bytes)
        else:
            # Random bytes, so that a compressing file system allocates them.
            file.write(os.urandom(target_bytes - current_bytes))


def release_reserve(directory: Path, max_bytes: int = _MAX_RESERVE_BYTES) -> None:
    """If disk space is low, shrink the reserve by up to `max_bytes`."""
    path = _get_path(directory)
    with suppress(OSError):
        if is_disk_space_low(directory):
            os.truncate(path, max(path.stat().st_size - max_bytes, 0))


def _get_path(directory: Path) -> Path:
    return directory / "disk.reserve"
