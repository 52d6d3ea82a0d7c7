"""Fingerprints that identify a document independently of the client that serialized it."""

import hashlib
import json
from functools import lru_cache
from typing import Any

import msgspec

type JsonObject = dict[str, Any]


def encode_json(value: object, *, sort_keys: bool = False) -> bytes:
    try:
        return msgspec.json.encode(value, order="sorted" if sort_keys else None)
    except UnicodeEncodeError:  # A lone surrogate, in text that the provider truncated.
        return json.dumps(value, sort_keys=sort_keys).encode()


def compute_fingerprint(document: JsonObject) -> bytes:
    """Hash `document`, ignoring key order and the transformations of Firecrawl's Python SDK.

    The SDK renames keys to snake_case, adds each absent field as null, and joins lists in the metadata.
    """
    fields = {normalize_key(key): value for key, value in document.items() if value is not None}
    if isinstance(metadata := fields.get("metadata"), dict):
        fields["metadata"] = sorted(
            (normalize_key(key), _format_metadata_value(value))
            for key, value in metadata.items()
            if value is not None
        )
    return hashlib.sha256(encode_json(fields, sort_keys=True)).digest()


@lru_cache(maxsize=1024)
def normalize_key(key: str) -> str:
    return key.replace("_", "").lower()


def _format_metadata_value(value: object) -> str:
    if type(value) is int:  # Equal to the result of `json.dumps`, which builds an encoder on each call.
        return str(value)
    if isinstance(value, list):
        return ", ".join(map(_format_metadata_value, value))
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)
