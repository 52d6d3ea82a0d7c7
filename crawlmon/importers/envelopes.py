"""Finds the documents in a sequence of JSON values, whatever responses and wrappers enclose them."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from crawlmon.importers.documents import has_content_key, has_text_key, is_document
from crawlmon.importers.fingerprint import JsonObject
from crawlmon.importers.json_stream import JsonStreamReader
from crawlmon.importers.summary import InputSummary
from crawlmon.model import PageFailure
from crawlmon.providers.firecrawl.documents import parse_failure
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_str

_MAX_NESTING_DEPTH = 12
# The values of these keys are parsed incrementally. Any other value is read whole, and then searched.
_STREAMED_KEYS = frozenset({"data", "result", "results", "records", "items", "documents", "pages", "web"})
_LINK_KEYS = frozenset({"url", "title", "description", "snippet", "position", "category", "date", "imageUrl"})
_EMBEDDED_JSON_PATTERN = re.compile(r'\s*(?:```json\s*)?(?=\{\s*"|\[\s*[{"])')

type Record = JsonObject | PageFailure


class EnvelopeReader:
    def __init__(self, reader: JsonStreamReader, summary: InputSummary) -> None:
        self._reader = reader
        self._summary = summary

    def iter_records(self, depth: int = 0) -> Iterator[Record]:
        """Yield documents and failed URLs. Raises CrawlmonError for a value of unknown shape."""
        while self._reader.peek_character():
            yield from self._parse_value(depth)

    def _parse_value(self, depth: int) -> Iterator[Record]:
        reader = self._reader
        if depth > _MAX_NESTING_DEPTH:
            raise reader.build_error(f"The JSON is nested more than {_MAX_NESTING_DEPTH} levels deep")
        match reader.peek_character():
            case "[":
                for _ in reader.iter_array_items():
                    yield from self._parse_value(depth + 1)
            case "{":
                yield from self._parse_object(depth)
            case _:
                value = reader.read_value()
                if isinstance(value, str) and value.startswith(("http://", "https://")):
                    self._summary.link_count += 1
                elif _contains_result(value, depth):
                    yield from self._parse_nested_value(value, depth)
                elif value is not None:
                    raise reader.build_error("Expected a document, but found a scalar value")

    def _parse_object(self, depth: int) -> Iterator[Record]:
        reader = self._reader
        fields: JsonObject = {}
        is_envelope = False
        for key in reader.iter_object_keys():
            if key in _STREAMED_KEYS and reader.peek_character() in ("[", "{") and _can_stream(key, fields):
                is_envelope = True
                yield from self._parse_value(depth + 1)
            else:
                fields[key] = reader.read_value()
        if not is_envelope and is_document(fields):
            yield fields
            return
        if _is_failed_page_event(fields):
            yield _parse_failed_page_event(fields)
            return
        if fields.get("structuredContent"):  # An MCP tool result has the same JSON as text in `content`.
            fields.pop("content", None)
        for key, value in fields.items():
            if key != "metadata" and _contains_result(value, depth):
                is_envelope = True
                yield from self._parse_nested_value(value, depth)
        if isinstance(links := fields.get("links"), list) and not is_envelope:
            self._summary.link_count += len(links)
        elif "url" in fields and fields.keys() <= _LINK_KEYS and not is_envelope:
            self._summary.link_count += 1
        elif is_envelope or _is_response(fields):
            self._summary.record_response(fields)
        else:
            key_names = ", ".join(key[:30] for key in list(fields)[:5]) or "none"
            raise reader.build_error(f"An object is not a known kind of document. Its keys: {key_names}")

    def _parse_nested_value(self, value: object, depth: int) -> Iterator[Record]:
        """Parse `value`, which was already read. A string is parsed as the JSON that it contains."""
        text = _extract_json_text(value) if isinstance(value, str) else json.dumps(value)
        nested_reader = JsonStreamReader(io.StringIO(text), parent=self._reader)
        return EnvelopeReader(nested_reader, self._summary).iter_records(depth + 1)


def _can_stream(key: str, preceding_fields: JsonObject) -> bool:
    """Whether `key` is known not to belong to a document or to a failed page's webhook."""
    if key != "data" and "url" in preceding_fields:
        return False
    return not (is_document(preceding_fields) or _is_failed_page_event(preceding_fields))


def _is_response(fields: JsonObject) -> bool:
    # A page whose text has an unknown key may have a `status` too, and must not pass as a response.
    is_job = "id" in fields or "jobId" in fields
    has_response_key = "success" in fields or "jobId" in fields or isinstance(fields.get("status"), str)
    has_text = has_text_key([key for key, value in fields.items() if value])
    return has_response_key and not has_text and (is_job or "url" not in fields)


def _is_failed_page_event(fields: JsonObject) -> bool:
    return fields.get("success") is False and coerce_str(fields.get("type")).endswith(".page")


def _parse_failed_page_event(event: JsonObject) -> PageFailure:
    url = ""
    with suppress(LookupError, TypeError):
        url = coerce_str(event["data"][0]["metadata"]["sourceURL"])
    return parse_failure(url, coerce_str(event.get("error")))


def _extract_json_text(text: str) -> str:
    """Return the JSON in `text`, which may be in a Markdown code block, or "" if it has none."""
    match = _EMBEDDED_JSON_PATTERN.match(text)
    return text[match.end() :].rstrip().removesuffix("```") if match else ""


def _contains_result(value: object, depth: int) -> bool:
    """Whether `value` is or encloses a document, or a response with `data` or `links`."""
    if depth > _MAX_NESTING_DEPTH:
        return False
    if isinstance(value, str):
        try:
            return bool(text := _extract_json_text(value)) and _contains_result(json.loads(text), depth + 1)
        except JSON_ERRORS:
            return has_content_key(re.findall(r'"(\w+)":', value))  # Parsing it reports the syntax error.
    if isinstance(value, dict):
        if is_document(value) or ("success" in value and not {"data", "links", "id"}.isdisjoint(value)):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(_contains_result(item, depth + 1) for item in value)
