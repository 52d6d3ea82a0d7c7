"""In-memory extraction of a signed manifest's files from a bundle, assumed to be a zip or tar archive."""

import gzip
import hashlib
import io
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from msgspec import Struct, field

from crawlmon.utils.compression import GZIP_MAGIC
from crawlmon.utils.formatting import format_size

MAX_SET_BYTES = 128 << 20
_MAX_UNLISTED_BYTES = 32 << 20
_INVALID_ARCHIVE_MESSAGE = "The bundle is not a valid zip or tar archive, or exceeds the manifest's size."
_ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
)


class ManifestEntry(Struct):
    """One file of a file set. The encoded field names are persisted in `Crawl.provider_data`."""

    path: str
    sha256: str
    size: int = field(name="bytes")


type _MemberIterator = Iterator[tuple[str, Callable[[], IO[bytes] | None]]]


def extract_bundle(
    bundle: bytes, manifest: list[ManifestEntry]
) -> tuple[list[tuple[ManifestEntry, bytes]], list[str]]:
    """Return the files whose size and hash match `manifest`, and an error message for each failure."""
    total_bytes = sum(max(entry.size, 0) for entry in manifest)
    if total_bytes > MAX_SET_BYTES:
        return [], [f"The file set is larger than {format_size(MAX_SET_BYTES)}."]
    pending_entries = {_normalize_path(entry.path): entry for entry in manifest}
    # Limit the reads: otherwise many members with the same name could each cost a full read.
    remaining_reads = 2 * len(pending_entries)
    extracted_files: list[tuple[ManifestEntry, bytes]] = []
    errors_by_path: dict[str, str] = {}
    try:
        if bundle[:2] == b"PK":
            members = _iter_zip_members(bundle)
        else:
            members = _iter_tar_members(bundle, total_bytes + _MAX_UNLISTED_BYTES)
        for name, open_member in members:
            path = _normalize_path(name)
            if path not in pending_entries:  # Archives often have a single top-level directory.
                path = path.partition("/")[2]
            if not (entry := pending_entries.get(path)):
                continue
            if remaining_reads == 0:
                break
            remaining_reads -= 1
            member = open_member()
            content = member.read(max(entry.size, 0) + 1) if member else b""
            if len(content) != entry.size:
                errors_by_path[path] = (
                    f"{entry.path} does not match its manifest size of {entry.size:,} bytes."
                )
            elif hashlib.sha256(content).hexdigest() != entry.sha256.lower():
                errors_by_path[path] = f"{entry.path} does not match its SHA-256 hash."
            else:
                extracted_files.append((pending_entries.pop(path), content))
                errors_by_path.pop(path, None)
            if not pending_entries:
                break
    except _ARCHIVE_ERRORS:
        return extracted_files, [*errors_by_path.values(), _INVALID_ARCHIVE_MESSAGE]
    return extracted_files, [
        errors_by_path.get(path, f"{entry.path} is not in the bundle.")
        for path, entry in pending_entries.items()
    ]


def _normalize_path(path: str) -> str:
    return posixpath.normpath(path).lstrip("/")


def _iter_zip_members(bundle: bytes) -> _MemberIterator:
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        for member in archive.infolist():
            # Only these two compression methods let `read` stop decompressing at the requested size.
            if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                yield member.filename, partial(archive.open, member)


def _iter_tar_members(bundle: bytes, max_bytes: int) -> _MemberIterator:
    if bundle.startswith(GZIP_MAGIC):
        # Decompress at most `max_bytes` here, because tarfile would inflate a header of any size.
        bundle = gzip.GzipFile(fileobj=io.BytesIO(bundle)).read(max_bytes)
    with tarfile.open(fileobj=io.BytesIO(bundle), mode="r:") as archive:
        for member in archive:
            if member.isfile():
                yield member.name, partial(archive.extractfile, member)
