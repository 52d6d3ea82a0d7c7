import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.importers.json_stream import JsonStreamReader
from crawlmon.model import CrawlmonError
from tests.support.strategies import json_values


def read_nested_value(reader, depth):
    if depth and reader.peek_character() == "[":
        return [read_nested_value(reader, depth - 1) for _ in reader.iter_array_items()]
    if depth and reader.peek_character() == "{":
        return {key: read_nested_value(reader, depth - 1) for key in reader.iter_object_keys()}
    return reader.read_value()


@given(st.lists(json_values, max_size=4), st.integers(1, 9), st.sampled_from([None, 2]), st.booleans())
def test_reader_parses_values_across_chunk_boundaries(expected_values, chunk_size, indent, ascii_only):
    text = "\r\n".join(json.dumps(value, indent=indent, ensure_ascii=ascii_only) for value in expected_values)
    for depth in (0, 2):
        reader = JsonStreamReader(io.StringIO(text), chunk_size)
        assert [read_nested_value(reader, depth) for _ in expected_values] == expected_values
        assert reader.peek_character() == ""


def test_reader_rejects_json_truncated_at_any_offset():
    text = json.dumps({"a": [1.5e30, True, None, 'é🎉"'], "b": {"c": []}}, indent=1)
    for end_offset in range(1, len(text)):
        with pytest.raises(CrawlmonError):
            read_nested_value(JsonStreamReader(io.StringIO(text[:end_offset]), 3), 2)


def test_syntax_error_reports_line_number_after_multiple_chunks():
    with pytest.raises(CrawlmonError, match=r"line 101\)"):
        read_nested_value(JsonStreamReader(io.StringIO("[" + "1,\n" * 100 + "oops, 2, 3, 4, 5]"), 7), 1)


def test_reader_rejects_value_over_length_limit():
    text = json.dumps("a" * 500)
    assert JsonStreamReader(io.StringIO(text), 10, max_value_characters=502).read_value() == "a" * 500
    with pytest.raises(CrawlmonError, match="exceeds the limit of 100 characters"):
        JsonStreamReader(io.StringIO(text), 10, max_value_characters=100).read_value()
