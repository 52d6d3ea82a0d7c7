"""Parsing of Firecrawl webhook deliveries."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from crawlmon.model import JobKind, JobStatus, ProgressUpdate, ResultKind, ResultUpdate, Update, WebhookEvent
from crawlmon.providers.firecrawl import monitors
from crawlmon.providers.firecrawl.documents import parse_failure, parse_page
from crawlmon.providers.firecrawl.polling import build_partial_result
from crawlmon.providers.parsing import RAW_NULL, hash_document, iter_with_offsets, serialize_metadata
from crawlmon.providers.statuses import TERMINAL_STATUS_BY_EVENT
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_count, coerce_id, coerce_str, find_span

JOB_KIND_BY_NAME = {
    "crawl": JobKind.CRAWL,
    "batch_scrape": JobKind.BATCH,
    "extract": JobKind.EXTRACT,
    "agent": JobKind.AGENT,
    "monitor": JobKind.MONITOR,
}


class _Envelope(msgspec.Struct, rename="camel"):
    type: str
    success: Any = True
    id: Any = None
    job_id: Any = None  # The legacy API's name for `id`.
    webhook_id: Any = None
    data: list[Raw] | dict[str, Raw] | str | float | bool | None = None
    error: Any = None
    metadata: Raw = RAW_NULL


class _LegacyEnvelope(msgspec.Struct):
    data: Raw


class _AgentStep(msgspec.Struct, rename="camel"):
    credits_used: Any = None
    partial: Any = None


class _LegacyPage(msgspec.Struct):
    content: Raw = RAW_NULL


_decode_envelope = msgspec.json.Decoder(_Envelope).decode

_PAGE_EVENT_TYPES = ("crawl.page", "batch_scrape.page")
_DATA_PREFIX = b'"data":['
_MAX_DATA_OFFSET = 512
_PLACEHOLDER = b"1%d" % secrets.randbits(64)  # A JSON number that no body contains.


def parse_event(body: bytes) -> WebhookEvent:
    with suppress(*JSON_ERRORS):
        if event := _parse_single_page_event(body):
            return event
    envelope = _decode_envelope(body)
    raw_items = envelope.data if isinstance(envelope.data, list) else []
    # Monitor events had an object here, not an array, until May 2026.
    if envelope.data and isinstance(envelope.data, dict):
        raw_items = [msgspec.json.decode(body, type=_LegacyEnvelope).data]
    return _build_event(envelope, iter_with_offsets(raw_items, body), body)


def _parse_single_page_event(body: bytes) -> WebhookEvent | None:
    """Scan the page's text once instead of twice, by guessing its span and decoding the envelope without it.

    The guess is correct if `_PLACEHOLDER` becomes the only item of `data`, and the span is one JSON object.
    Otherwise returns None or raises one of `JSON_ERRORS`.
    """
    start = body.find(_DATA_PREFIX + b"{", 0, _MAX_DATA_OFFSET) + len(_DATA_PREFIX)
    if start < len(_DATA_PREFIX) or not (end := body.rfind(b"}]", start) + 1):
        return None
    envelope = _decode_envelope(body[:start] + _PLACEHOLDER + body[end:])
    if envelope.type not in _PAGE_EVENT_TYPES or envelope.data != [Raw(_PLACEHOLDER)]:
        return None
    return _build_event(envelope, [(Raw(body[start:end]), start)], body)


def _build_event(envelope: _Envelope, items: Iterable[tuple[Raw, int]], body: bytes) -> WebhookEvent:
    """`items` are the elements of `data`, each with its byte offset in `body`."""
    kind_name, _, event_name = envelope.type.partition(".")
    event = WebhookEvent(envelope.type, key=coerce_id(envelope.webhook_id))
    if not (kind := JOB_KIND_BY_NAME.get(kind_name)):
        return event
    event.kind = kind
    event.job_id = coerce_id(envelope.id or envelope.job_id)
    if not event.job_id:
        raise ValueError("the event has neither `id` nor `jobId`")
    if metadata := serialize_metadata(envelope.metadata):
        event.updates.append(ProgressUpdate(metadata_json=metadata))
    for raw_item, start in items:
        event.updates += _parse_data_item(envelope, kind, event_name, raw_item, start, body)
    if status := TERMINAL_STATUS_BY_EVENT.get(event_name):
        if status is JobStatus.COMPLETED and envelope.success is False:
            status = JobStatus.FAILED
        event.updates.append(ProgressUpdate(status=status, error=coerce_str(envelope.error)))
    return event


def _parse_data_item(
    envelope: _Envelope, kind: JobKind, event_name: str, raw_item: Raw, start: int, body: bytes
) -> list[Update]:
    end = start + len(raw_item)
    match kind, event_name:
        case JobKind.CRAWL | JobKind.BATCH, "page":
            page = parse_page(raw_item, start)
            if envelope.success is False:
                return [parse_failure(page.url, coerce_str(envelope.error))]
            return [page]
        case JobKind.CRAWL | JobKind.BATCH, "completed":
            # The legacy API sends all pages in the `completed` event, each inside a `content` object.
            content = msgspec.json.decode(raw_item, type=_LegacyPage).content
            if bytes(memoryview(content)[:1]) == b"{":
                raw_item = content
                start = find_span(content, body, start)[0]
            page = parse_page(raw_item, start)
            return [page] if page.url else []
        case JobKind.MONITOR, "page":
            return monitors.parse_monitor_page(raw_item, start)
        case JobKind.MONITOR, "check.completed":
            return monitors.parse_completed_check(raw_item, body)
        case JobKind.AGENT, "action":
            key = coerce_id(envelope.webhook_id) or hash_document(body)
            return [
                _parse_credits_used(raw_item),
                ResultUpdate(ResultKind.ACTION, f"{key} {start}", start, end),
            ]
        case JobKind.EXTRACT | JobKind.AGENT, "completed":
            return [
                _parse_credits_used(raw_item),
                ResultUpdate(ResultKind.ANSWER, "", start, end),
                ProgressUpdate(provider_data={"has_result": True}),
            ]
        case JobKind.AGENT, "failed" | "cancelled" if (
            msgspec.json.decode(raw_item, type=_AgentStep).partial is not None
        ):
            return [_parse_credits_used(raw_item), *build_partial_result(start, end)]
        case JobKind.AGENT, _:
            return [_parse_credits_used(raw_item)]
    return []


def _parse_credits_used(raw_item: Raw) -> ProgressUpdate:
    return ProgressUpdate(
        credits_used=coerce_count(msgspec.json.decode(raw_item, type=_AgentStep).credits_used)
    )
