import json
import re

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.providers.parsing import iter_with_offsets
from crawlmon.utils.lenient_json import coerce_count, parse_timestamp, parse_with_repair

EDGE_CASE_TEXT = st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", '"', "é", "😀", "\0"])).map(
    "".join
)


@given(st.lists(EDGE_CASE_TEXT))
def test_parse_with_repair_replaces_only_lone_surrogates_and_preserves_offsets(texts):
    raw = json.dumps([{"text": text} for text in texts]).encode()

    def parse_items(repaired):
        raw_items = iter_with_offsets(msgspec.json.decode(repaired, type=list[msgspec.Raw]), repaired)
        return [
            (msgspec.json.decode(raw_item)["text"], start, len(raw_item)) for raw_item, start in raw_items
        ]

    for (parsed_text, start, size), original in zip(
        parse_with_repair(parse_items, raw), json.loads(raw), strict=True
    ):
        assert parsed_text == re.sub("[\ud800-\udfff]", "\ufffd", original["text"])
        assert json.loads(raw[start : start + size]) == original


@given(st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str))
def test_count_and_timestamp_are_in_range_or_none_for_any_value(value):
    assert 0 <= (coerce_count(value) or 0) < 2**53
    assert 0 <= (parse_timestamp(value) or 0) < 2**33
