import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.documents.document import compute_content_hash
from crawlmon.documents.firecrawl_format import decode_firecrawl_document
from tests.support.strategies import json_values

FIELD_NAMES = st.sampled_from(["markdown", "html", "rawHtml", "metadata"])


@given(st.text(), st.text(min_size=1), st.booleans())
def test_decode_document_round_trips_text(markdown, html, ensure_ascii):
    raw = json.dumps({"html": None, "rawHtml": html, "markdown": markdown}, ensure_ascii=ensure_ascii)
    document = decode_firecrawl_document(memoryview(raw.encode()))
    assert document.markdown == markdown
    assert document.html == html
    assert document.content == markdown or html


@given(
    st.binary() | st.dictionaries(FIELD_NAMES, json_values).map(lambda fields: json.dumps(fields).encode())
)
def test_decode_document_returns_declared_types_for_any_bytes(raw):
    document = decode_firecrawl_document(raw)
    assert isinstance(document.markdown, str | None)
    assert isinstance(document.html, str | None)
    assert isinstance(document.metadata, dict)
    assert len(compute_content_hash(document)) == 32


@pytest.mark.parametrize("field", ["markdown", "html"])
@pytest.mark.parametrize(("invalid_bytes", "replacement"), [(rb"\ud83c", "\ufffd"), (b"\xff", "?")])
def test_decode_document_replaces_only_invalid_character(field, invalid_bytes, replacement):
    raw = b'{"%b": "a %b b"}' % (field.encode(), invalid_bytes)
    assert decode_firecrawl_document(memoryview(raw)).content == f"a {replacement} b"
