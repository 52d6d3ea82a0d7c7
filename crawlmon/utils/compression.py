"""Decompression of untrusted gzip data in bounded memory."""

import gzip
import io
import zlib

GZIP_MAGIC = b"\x1f\x8b"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


def decompress_gzip_prefix(data: bytes, byte_count: int) -> bytes:
    """Return at most the first `byte_count` decompressed bytes of `data`, or raise one of GZIP_ERRORS."""
    return gzip.GzipFile(fileobj=io.BytesIO(data)).read(byte_count)
