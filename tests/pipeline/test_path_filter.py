from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from crawlmon.pipeline.path_filter import create_prefix_matcher

SEGMENT_LISTS = st.lists(st.text("abé-.", min_size=1, max_size=2), min_size=1, max_size=3)


@given(
    SEGMENT_LISTS,
    SEGMENT_LISTS,
    st.sampled_from(["/{}", "{}", " /{}/ ", "e.test/{}", "HTTPS://E.test/{}"]),
    st.sampled_from(["", "/", "?q=1", "#top"]),
)
def test_prefix_matcher_matches_complete_segments_in_any_spelling(
    prefix_segments, other_segments, prefix_template, url_suffix
):
    matches_prefix = create_prefix_matcher(prefix_template.format("/".join(prefix_segments).upper()))
    for segments in (prefix_segments, prefix_segments + other_segments, other_segments):
        assert matches_prefix(f"https://e.test/{quote('/'.join(segments))}{url_suffix}") == (
            segments[: len(prefix_segments)] == prefix_segments
        )
