"""Lossless splitting of a blob into its long JSON values ("texts") and the remaining bytes ("skeleton").

Two crawls of an unchanged page differ in ids and timestamps, but have the same texts. The split does not
parse the JSON, so it accepts any bytes, and `join_blob` restores them exactly.
"""

import re
from collections.abc import Iterable

# A reference to a shorter text would take about as much disk space as the compressed text.
MIN_TEXT_BYTES = 256

_KEY_END = re.compile(rb'":(?<!\\":)')
# These depend on a value's position in its object, and on the serializer.
_DELIMITERS = b'",[]{} \t\r\n'

type Text = tuple[int, bytes]  # The offset in the skeleton at which it was removed, and its bytes.


def split_blob(data: bytes) -> tuple[bytes, list[Text]]:
    """Return the skeleton of `data`, and its texts in ascending order of their distinct offsets."""
    skeleton = bytearray()
    texts = []
    copied_offset = 0
    value_offsets = [match.end() for match in _KEY_END.finditer(data)]
    for start, stop in zip(value_offsets, [*value_offsets[1:], None], strict=False):
        if (stop or len(data)) - start < MIN_TEXT_BYTES:
            continue
        # The value ends before the opening quote of the next key.
        value = data[start : stop and max(data.rfind(b'"', start, stop - 2), start)].lstrip(_DELIMITERS)
        text = value.rstrip(_DELIMITERS)
        if len(text) >= MIN_TEXT_BYTES:
            text_offset = data.index(text[:1], start)
            skeleton += data[copied_offset:text_offset]
            texts.append((len(skeleton), text))
            copied_offset = text_offset + len(text)
    return bytes(skeleton + data[copied_offset:]), texts


def join_blob(skeleton: bytes, texts: Iterable[Text]) -> bytes:
    parts: list[bytes] = []
    copied_offset = 0
    for offset, text in texts:
        parts += skeleton[copied_offset:offset], text
        copied_offset = offset
    parts.append(skeleton[copied_offset:])
    return b"".join(parts)
