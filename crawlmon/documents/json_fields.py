"""Field-by-field decoding of a document, so that an invalid field does not affect the others."""

from typing import Any

import msgspec
from msgspec import Raw

from crawlmon.documents.document import RAW_NULL
from crawlmon.utils.lenient_json import decode_or_none

_decode_value = msgspec.json.Decoder(float_hook=float).decode
_split_object = msgspec.json.Decoder(dict[str, Raw]).decode


def split_fields(raw: bytes | memoryview | Raw) -> dict[str, Raw] | None:
    """Return the undecoded fields of `raw` that are not null, or None if `raw` is not a JSON object."""
    fields = decode_or_none(_split_object, raw)
    return None if fields is None else {name: value for name, value in fields.items() if value != RAW_NULL}


def pop_string(fields: dict[str, Raw], name: str) -> str | None:
    """Remove `name` from `fields`, and return its value if that is a string."""
    value = decode_or_none(_decode_value, fields.pop(name, RAW_NULL))
    return value if isinstance(value, str) else None


def decode_object(raw: Raw) -> dict[str, Any]:
    """A value that cannot be decoded, such as one nested beyond the recursion limit, becomes None."""
    values = decode_or_none(_decode_value, raw)
    if isinstance(values, dict):
        return values
    raw_values = decode_or_none(_split_object, raw) or {}
    return {name: decode_or_none(_decode_value, value) for name, value in raw_values.items()}


def encode_metadata(metadata: dict[str, Any]) -> Raw:
    try:
        return Raw(msgspec.json.encode(metadata))
    except RecursionError:
        scalars = {name: value for name, value in metadata.items() if not isinstance(value, dict | list)}
        return Raw(msgspec.json.encode(scalars))


def merge_metadata(common_values: dict[str, Any], other_values: dict[str, Any]) -> dict[str, Any]:
    """Return `common_values`, followed by the `other_values` with other keys. Null and "" are omitted."""
    merged = common_values | {key: value for key, value in other_values.items() if key not in common_values}
    return {key: value for key, value in merged.items() if value is not None and value != ""}
