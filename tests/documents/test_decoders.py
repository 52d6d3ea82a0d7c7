import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.documents.decoders import decode_document
from crawlmon.model import DocumentFormat, FailureKind, PageFailure
from crawlmon.providers.apify.documents import parse_item
from crawlmon.providers.cloudflare.documents import parse_record
from tests.support.strategies import json_values

URL = "https://garden.example/old"
FINAL_URL = "https://garden.example/new"
APIFY_ITEM = {
    "url": URL,
    "crawl": {"loadedUrl": FINAL_URL, "depth": 1, "httpStatusCode": 200},
    "metadata": {"title": "Leeks", "description": "About leeks", "languageCode": "en", "author": None},
    "screenshotUrl": None,
    "text": "Leeks",
    "markdown": "# Leeks",
    "html": "<h1>Leeks</h1>",
}
CLOUDFLARE_RECORD = {
    "url": URL,
    "status": "completed",
    "outcome": "success",
    "metadata": {"status": 200, "url": FINAL_URL, "title": "Leeks", "og:description": "About leeks"},
    "markdown": "# Leeks",
    "html": "<h1>Leeks</h1>",
}
FIELD_NAMES = st.sampled_from(sorted({*APIFY_ITEM, *CLOUDFLARE_RECORD, "json"}))


def encode_json(value):
    return json.dumps(value).encode()


@pytest.mark.parametrize(
    ("document_format", "parse_row", "row", "other_metadata"),
    [
        (DocumentFormat.APIFY, parse_item, APIFY_ITEM, {"language": "en", "depth": 1}),
        (DocumentFormat.CLOUDFLARE, parse_record, CLOUDFLARE_RECORD, {"og:description": "About leeks"}),
    ],
)
def test_decoder_maps_fields_to_common_keys(document_format, parse_row, row, other_metadata):
    raw = encode_json(row)
    document = decode_document(memoryview(raw), document_format)
    assert (document.markdown, document.html, document.other_fields) == ("# Leeks", "<h1>Leeks</h1>", {})
    assert document.metadata == {
        "sourceURL": URL,
        "url": FINAL_URL,
        "title": "Leeks",
        "description": "About leeks",
        "statusCode": 200,
        **other_metadata,
    }
    assert json.loads(bytes(document.undecoded_metadata)) == document.metadata
    page = parse_row(raw, 5)
    assert (page.url, page.final_url, page.title, page.status_code) == (URL, FINAL_URL, "Leeks", 200)
    assert (page.start, page.end, page.document_format) == (5, 5 + len(raw), document_format)


def test_apify_decoder_omits_response_headers():
    headers = {"content-type": "text/html", "set-cookie": "session=hunter2"}
    document = decode_document(encode_json(APIFY_ITEM | {"metadata": {"headers": headers}}), "apify")
    assert document.metadata["contentType"] == "text/html"
    assert b"hunter2" not in bytes(document.undecoded_metadata)


def test_apify_decoder_uses_text_without_markdown():
    assert decode_document(encode_json(APIFY_ITEM | {"markdown": None}), "apify").markdown == "Leeks"


@pytest.mark.parametrize("parse_row", [parse_item, parse_record])
@pytest.mark.parametrize("raw", [b"{}", b"[]", b'{"url": 5}'])
def test_row_parser_rejects_row_without_url(parse_row, raw):
    with pytest.raises(ValueError, match="a page"):
        parse_row(raw)


@pytest.mark.parametrize(
    ("fields", "expected_failure"),
    [
        ({"status": "errored", "metadata": {"status": 503}}, ("HTTP 503", "ERRORED", FailureKind.FAILED)),
        ({"status": "errored", "outcome": "timeout"}, ("The page timed out", "TIMEOUT", FailureKind.FAILED)),
        (
            {"status": "disallowed", "outcome": "robots_disallowed"},
            ("Disallowed by robots.txt", "ROBOTS_DISALLOWED", FailureKind.SKIPPED),
        ),
    ],
)
def test_cloudflare_record_without_page_is_failure(fields, expected_failure):
    assert parse_record(encode_json({"url": URL} | fields)) == PageFailure(URL, *expected_failure)


def test_cloudflare_record_with_status_404_is_page():
    record = {"url": URL, "status": "errored", "metadata": {"status": 404}}
    assert parse_record(encode_json(record)).status_code == 404


def test_cloudflare_queued_record_is_ignored():
    assert parse_record(encode_json({"url": URL, "status": "queued"})) is None


@given(
    st.sampled_from(DocumentFormat), st.binary() | st.dictionaries(FIELD_NAMES, json_values).map(encode_json)
)
def test_decoders_return_declared_types_for_any_bytes(document_format, raw):
    document = decode_document(raw, document_format)
    assert isinstance(document.markdown, str | None)
    assert isinstance(document.html, str | None)
    assert isinstance(document.metadata, dict)
