"""Maps page URLs to relative file paths that mirror the site structure.

A path depends only on the URL and its occurrence, so it is stable across exports and crawls. If the mapping
is lossy, the stem ends in "~" and a suffix of the page's id. No other stem contains "~", so paths are
unique even on a file system that ignores case and Unicode normalization.
"""

import re
import unicodedata
from urllib.parse import unquote

from crawlmon.pipeline.records import compute_stable_id

_MAX_SEGMENT_BYTES = 60
_MAX_DIRECTORY_PATH_BYTES = 100  # Reserves part of the Windows limit of 260 characters for the output path.

_SIMPLE_URL_PATTERN = re.compile(r"https://[a-z0-9.-]+/[a-z0-9._/-]*")
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³])(?=\.|$)", re.IGNORECASE)
_SCHEME_PATTERN = re.compile(r"\A[A-Za-z][A-Za-z0-9+.-]*://")


def build_file_name(url: str, occurrence: int, extension: str) -> str:
    """Return a relative path that uses "/" as the separator."""
    host_and_path = re.split(r"[?#]", _SCHEME_PATTERN.sub("", url, count=1), maxsplit=1)[0]
    if "/" not in host_and_path and host_and_path != url:
        host_and_path += "/"  # A host without a path maps to its index file.
    *directories, last_segment = host_and_path.split("/")
    safe_directories = []
    available_bytes = _MAX_DIRECTORY_PATH_BYTES
    for directory in filter(None, directories):
        safe_directory = _sanitize_segment(directory.lower(), is_directory=True)
        # A directory name must not collide with the name of a page's file.
        if safe_directory.casefold().endswith(extension):
            safe_directory += "_"
        available_bytes -= len(safe_directory.encode()) + 1
        if available_bytes < 0:
            break
        safe_directories.append(safe_directory)
    stem = _sanitize_segment(last_segment) if last_segment else "index"
    is_lossless = safe_directories == directories and (stem == last_segment != "index" or not last_segment)
    if not (is_lossless and occurrence == 1 and _SIMPLE_URL_PATTERN.fullmatch(url)):
        stem += "~" + compute_stable_id(url, occurrence)[-12:]
    return "/".join([*safe_directories, stem + extension])


def _sanitize_segment(segment: str, *, is_directory: bool = False) -> str:
    name = unicodedata.normalize("NFC", unquote(segment[: _MAX_SEGMENT_BYTES * 3]))
    name = re.sub(r"[^\w.-]+", "-", name.lower() if is_directory else name)
    name = name.encode()[:_MAX_SEGMENT_BYTES].decode(errors="ignore").strip(".-") or "_"
    return "_" + name if _WINDOWS_DEVICE_PATTERN.match(name) else name
