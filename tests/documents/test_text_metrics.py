from hypothesis import given
from hypothesis import strategies as st

from crawlmon.documents.text_metrics import count_words


@given(st.text(st.sampled_from("ab.é🎉 \t\r\n")), st.integers(0, 9))
def test_count_words_counts_spaced_words_and_unspaced_character_pairs(text, pair_count):
    assert count_words(text) == len(text.split())
    assert count_words(f"{text}.{'東京' * pair_count}") == len(f"{text}.".split()) + pair_count
