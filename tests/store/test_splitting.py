import json

import pytest
from hypothesis import given, strategies

from crawlmon.store.splitting import join_blob, split_blob

FRAGMENTS = [b'"', b'":', b'\\":', b"\\", b",", b"{", b"}", b" " * 300, b"x" * 300, b'"key":"', b"\xff\x00"]


@given(strategies.lists(strategies.sampled_from(FRAGMENTS), max_size=40).map(b"".join))
def test_join_blob_restores_any_bytes(data):
    skeleton, texts = split_blob(data)
    assert join_blob(skeleton, texts) == data
    offsets = [offset for offset, _ in texts]
    assert offsets == sorted(set(offsets))


@pytest.mark.parametrize(
    "value",
    ['A "quoted": word, and a \\ ' * 30 + "end", [f"https://e.test/{number}" for number in range(30)]],
)
def test_split_blob_finds_same_text_in_any_context(value):
    documents = [
        json.dumps({"value": value}),
        json.dumps({"id": 1, "value": value, "metadata": {}}),
        json.dumps({"data": [{"value": value}], "type": "page"}) + '{"header":"x"}',
    ]
    texts = [[text for _, text in split_blob(document.encode())[1]] for document in documents]
    assert texts == [[json.dumps(value).strip('["]').encode()]] * 3
