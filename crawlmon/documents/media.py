"""Finds the screenshot, audio, video and PDF links of a document. Providers sign them, and they expire."""

import msgspec
from msgspec import Raw

from crawlmon.documents.document import Document
from crawlmon.utils.lenient_json import coerce_str, decode_or_none
from crawlmon.utils.redaction import redact_url_query

SCREENSHOT_FIELDS = ("screenshot", "screenshotUrl")


class _ActionOutputs(msgspec.Struct):
    screenshots: list[Raw] | None = None
    pdfs: list[Raw] | None = None


_decode_action_outputs = msgspec.json.Decoder(_ActionOutputs).decode


def list_screenshot_urls(document: Document) -> list[str]:
    """Return the page's screenshot, followed by those of browser actions. A URL may be a `data:` URI."""
    urls = (decode_or_none(msgspec.json.decode, value) for value in _list_screenshot_values(document))
    return list(filter(None, map(coerce_str, urls)))


def redact_media_urls(raw_json: bytes, document: Document) -> bytes:
    """Mask the signatures of the media links of `document` in `raw_json`, which is all or part of its JSON.

    Unlike `redact_signed_urls`, this does not match by key at any depth, so extracted JSON with a key such as
    `video` is not modified.
    """
    if not (fields := document.other_fields):
        return raw_json
    for value in (
        *_list_screenshot_values(document),
        *(fields[name] for name in ("audio", "video") if name in fields),
        *(_get_action_outputs(document).pdfs or ()),
    ):
        raw_json = raw_json.replace(value, redact_url_query(bytes(value)))
    return raw_json


def _list_screenshot_values(document: Document) -> list[Raw]:
    values = [document.other_fields[name] for name in SCREENSHOT_FIELDS if name in document.other_fields]
    return values + (_get_action_outputs(document).screenshots or [])


def _get_action_outputs(document: Document) -> _ActionOutputs:
    raw_actions = document.other_fields.get("actions")
    return (raw_actions and decode_or_none(_decode_action_outputs, raw_actions)) or _ActionOutputs()
