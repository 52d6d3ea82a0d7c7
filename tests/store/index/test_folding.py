import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.store.index import find_hits
from crawlmon.store.index.folding import FoldedText, fold_text
from tests.support.crawls import add_pages, build_document


@pytest.mark.parametrize(
    ("variant", "plain"),
    [
        ("Ge\xadwächs\xadhaus", "Gewächshaus"),
        ("\ufb02ache", "flache"),
        ("o\ufb03ce", "office"),
        ("cœur", "coeur"),
        ("Straße", "STRASSE"),
        ("work\u2060flow", "workflow"),
        ("\uff30\uff59thon\uff13", "python3"),
        ("\U0001d401old", "bold"),
        ("\uff76\uff9e\uff72\uff84\uff9e", "ガイド"),
        ("\u30ab\u3099イド", "ガイド"),
        ("\u1109\u1165\u110b\u116e\u11af", "서울"),
        ("\u0447\u0430\u0438\u0306", "чай"),
    ],
)
def test_search_finds_and_highlights_either_spelling(store, index, variant, plain):
    add_pages(store, "job", [build_document(word, f"\ufb01rst {word} last") for word in (variant, plain)])
    index.index_pending_pages()
    for query_text in (variant, plain):
        assert {
            hit.page.url: [hit.snippet[start:stop] for start, stop in hit.highlight_ranges]
            for hit in index.search_pages(query_text).hits
        } == {variant: [variant.replace("\xad", "")], plain: [plain]}


def test_find_hits_returns_offsets_of_unfolded_text():
    text = "\xad\ufb02a\xadche, Java™ und Ge\xadwächs\xad \ufb00"
    hits = [text[start:stop] for start, stop in find_hits("flache java gewächs ff ge", text)]
    assert hits == ["\ufb02a\xadche", "Java", "Ge\xadwächs", "\ufb00"]


@given(st.text("a \xad\ufb03ß\u0301\uff76\uff9e\n", max_size=12), st.data())
def test_source_span_contains_folded_span(source, data):
    folded = FoldedText(f"{source}a")
    start = data.draw(st.integers(0, len(folded.text) - 1))
    stop = data.draw(st.integers(start + 1, len(folded.text)))
    source_start, source_stop = folded.get_source_span(start, stop)
    assert folded.text[start:stop] in fold_text(f"{source}a"[source_start:source_stop])
