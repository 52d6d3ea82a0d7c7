"""Decides whether the fragment of a link identifies an element of its target."""

import re
from array import array
from collections.abc import Container, Iterable
from urllib.parse import unquote
from zlib import crc32

# Scripts interpret these: client-side routes, parameters and line ranges.
_SCRIPTED_FRAGMENT_PATTERN = re.compile(r"[/=]|\A!|\AL\d+-L?\d+\Z")
_TEXT_DIRECTIVE_DELIMITER = ":~:"
# GitHub's renderer prefixes each id, and a script scrolls to it.
_SANITIZED_ID_PREFIX = "user-content-"


def hash_anchors(anchors: Iterable[str]) -> array[int]:
    """Return a compact form of `anchors` for `is_anchor_missing`."""
    return array("I", list(map(crc32, map(str.encode, anchors))))  # A list avoids spare capacity.


def is_anchor_missing(fragment: str, anchor_hashes: Container[int]) -> bool:
    if crc32(fragment.encode()) in anchor_hashes:
        return False
    name = fragment.partition(_TEXT_DIRECTIVE_DELIMITER)[0]
    if name.lower() in ("", "top") or _SCRIPTED_FRAGMENT_PATTERN.search(name):
        return False
    decoded_name = unquote(name)
    spellings = (name, decoded_name, _SANITIZED_ID_PREFIX + decoded_name)
    return not any(crc32(spelling.encode()) in anchor_hashes for spelling in spellings)
