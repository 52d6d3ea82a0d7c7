"""Atomic replacement of an output file or directory, staged in a hidden sibling directory.

However the process exits, the output path contains either the previous export or the new one. The next export
to the same path deletes any staging files left by a killed process.
"""

import ctypes
import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from crawlmon.model import CrawlmonError

_PREVIOUS_OUTPUT_NAME = "old"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # RENAME_SWAP on macOS has the same value.


@contextmanager
def create_staging_directory(output_path: Path) -> Iterator[Path]:
    """Yield an empty, locked directory on the file system of `output_path`, and delete it afterwards."""
    name_hash = hashlib.sha256(os.fsencode(output_path.name)).hexdigest()[:8]
    partial_directory = output_path.with_name(f".crawlmon-{name_hash}.partial")
    staging_directory = partial_directory / "work"
    partial_directory.mkdir(exist_ok=True)
    lock = FileLock(partial_directory / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise CrawlmonError(f"Another export is writing to {output_path}.") from None
    try:
        _remove_staging_directory(staging_directory, output_path)
        staging_directory.mkdir()
        yield staging_directory
    finally:
        try:
            _remove_staging_directory(staging_directory, output_path)
        finally:
            lock.release()
        with suppress(OSError):
            (partial_directory / "lock").unlink(missing_ok=True)
            partial_directory.rmdir()


@contextmanager
def stage_file(output_path: Path) -> Iterator[Path]:
    """Yield a path to write to. If the block succeeds, that file replaces `output_path`."""
    with create_staging_directory(output_path) as staging_directory:
        staged_path = staging_directory / "new"
        yield staged_path
        replace_atomically(staged_path, output_path)


def remove_staged_files(output_path: Path) -> None:
    """Delete what a killed process staged for `output_path`. Ignores errors, and files that are in use."""
    with suppress(CrawlmonError, OSError), create_staging_directory(output_path):
        pass


def _remove_staging_directory(staging_directory: Path, output_path: Path) -> None:
    if (staging_directory / _PREVIOUS_OUTPUT_NAME).exists() and not output_path.exists():
        (staging_directory / _PREVIOUS_OUTPUT_NAME).rename(output_path)
    if staging_directory.exists():
        shutil.rmtree(to_extended_length_path(staging_directory))


def to_extended_length_path(directory: Path) -> Path:
    """Prefix the resolved path `directory` so that Windows accepts paths longer than 260 characters."""
    path_text = str(directory)
    if sys.platform != "win32" or path_text.startswith("\\\\?\\"):
        return directory
    return Path(rf"\\?\UNC{path_text[1:]}" if path_text.startswith("\\\\") else rf"\\?\{path_text}")


def replace_atomically(staged_path: Path, output_path: Path) -> None:
    """Move `staged_path`, a direct child of the staging directory, to `output_path`."""
    if not output_path.exists():
        staged_path.rename(output_path)
        return
    shutil.copymode(output_path, staged_path)
    if staged_path.is_file():
        # Without fsync, a power failure could lose both the previous file and the new one.
        with staged_path.open("r+b") as file:
            os.fsync(file.fileno())
        staged_path.replace(output_path)
    elif not _swap_directories(staged_path, output_path):
        output_path.rename(staged_path.with_name(_PREVIOUS_OUTPUT_NAME))
        staged_path.rename(output_path)


def _swap_directories(first_path: Path, second_path: Path) -> bool:
    """Exchange two directories atomically. Return False if the OS or the file system cannot."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(
            _AT_FDCWD, bytes(first_path), _AT_FDCWD, bytes(second_path), _RENAME_EXCHANGE
        )
    return hasattr(libc, "renamex_np") and not libc.renamex_np(
        bytes(first_path), bytes(second_path), _RENAME_EXCHANGE
    )
