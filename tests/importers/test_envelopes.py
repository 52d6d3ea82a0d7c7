import io
import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from crawlmon.importers import import_file
from crawlmon.importers.envelopes import EnvelopeReader
from crawlmon.importers.json_stream import JsonStreamReader
from crawlmon.importers.summary import InputSummary
from crawlmon.model import CrawlmonError
from tests.support.strategies import json_values

DUMP_KEYS = (
    "data success status completed expiresAt error markdown raw_html metadata sourceURL url path sha256 "
    "crawl loadedUrl cleaned_html links content_hash final_url text type finished metadata.url"
)
MALFORMED_DUMPS = st.recursive(
    json_values,
    lambda child_strategy: (
        st.lists(child_strategy, max_size=3)
        | st.dictionaries(st.sampled_from(DUMP_KEYS.split()), child_strategy)
    ),
    max_leaves=8,
)
MALFORMED_DOCUMENTS = st.fixed_dictionaries({"markdown": json_values, "metadata": MALFORMED_DUMPS})
DOCUMENTS = st.lists(st.fixed_dictionaries({"markdown": st.text(), "extra": json_values}), max_size=3)
ENVELOPE_BUILDERS = st.sampled_from(
    [
        lambda documents: [documents],
        lambda documents: documents,
        lambda documents: [{"data": documents, "status": "completed"}],
        lambda documents: [{"success": True, "data": document} for document in documents],
        lambda documents: [[{"data": [document]} for document in documents]],
        lambda documents: [[{"json": document, "pairedItem": {"item": 0}} for document in documents]],
    ]
)


@given(DOCUMENTS, ENVELOPE_BUILDERS, st.sampled_from([None, 2, "\t"]))
def test_envelope_reader_finds_documents_in_any_envelope(documents, build_envelope, indent):
    dump_text = "\n".join(json.dumps(value, indent=indent) for value in build_envelope(documents))
    assert (
        list(EnvelopeReader(JsonStreamReader(io.StringIO(dump_text)), InputSummary()).iter_records())
        == documents
    )


@given(MALFORMED_DUMPS | MALFORMED_DOCUMENTS, st.none() | st.integers(0, 60))
def test_import_is_atomic_for_arbitrary_input(store, tmp_path, value, truncation_offset):
    path = tmp_path / "saved.json"
    path.write_text(json.dumps(value)[:truncation_offset])
    expected_page_counts = {crawl.id: crawl.page_count for crawl in store.crawls.list_all()}
    with suppress(CrawlmonError):
        report = import_file(store, path)
        expected_page_counts[report.crawl_id] = report.page_count
    assert {
        crawl.id: store.pages.count_pages(crawl.id) for crawl in store.crawls.list_all()
    } == expected_page_counts
