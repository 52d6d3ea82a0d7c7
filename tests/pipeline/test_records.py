import uuid

from hypothesis import given
from hypothesis import strategies as st

from crawlmon.pipeline.records import compute_stable_id


@given(st.text(), st.integers(2, 1000))
def test_stable_id_is_documented_uuid5(url, occurrence):
    url_uuid = uuid.uuid5(uuid.NAMESPACE_URL, url)
    assert compute_stable_id(url) == str(url_uuid)
    assert compute_stable_id(url, occurrence) == str(uuid.uuid5(url_uuid, str(occurrence)))
