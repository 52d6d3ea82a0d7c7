import json

import pytest

from crawlmon.analysis import signal_cache
from crawlmon.analysis.assessment import assess_crawl
from crawlmon.analysis.page_signals import TEMPLATE_SAMPLE_SIZE, SiteTemplate, measure_page
from crawlmon.analysis.signal_cache import SignalCache
from crawlmon.documents.decoders import decode_document
from crawlmon.model import SuspectReason
from crawlmon.simulator import SimulatedSite
from tests.support.crawls import add_reconciled_crawl, build_document

DOCUMENTS = [
    *(build_document(page.url, page.markdown, page.title) for page in SimulatedSite(TEMPLATE_SAMPLE_SIZE)),
    build_document("https://docs.example.com/wall", "# Sign in\n\nEmail\n\nPassword"),
]


@pytest.fixture
def measured_urls(monkeypatch):
    urls = []

    def record_measurement(document, url, *args):
        urls.append(url)
        return measure_page(document, url, *args)

    monkeypatch.setattr(signal_cache, "measure_page", record_measurement)
    return urls


def assess_documents(store, job_id, documents):
    crawl = add_reconciled_crawl(store, job_id, documents, start_url="https://docs.example.com")
    assess_crawl(store, crawl.id)
    return list(store.verdicts.get_suspect_reasons(crawl.id).values())


def test_recrawl_measures_only_changed_pages(store, measured_urls):
    assert assess_documents(store, "first", DOCUMENTS) == [SuspectReason.SIGN_IN]
    measured_urls.clear()
    new_document = build_document("https://docs.example.com/new", "Loading...")
    reasons = assess_documents(store, "second", [*DOCUMENTS, new_document])
    assert reasons == [SuspectReason.SIGN_IN, SuspectReason.LOADING]
    assert measured_urls == ["https://docs.example.com/new"]


def test_recrawl_ignores_corrupt_cache(store, measured_urls):
    assess_documents(store, "first", DOCUMENTS)
    store.db.execute("UPDATE cached_signals SET data = substr(data, 2)")
    measured_urls.clear()
    assert assess_documents(store, "second", DOCUMENTS) == [SuspectReason.SIGN_IN]
    assert len(measured_urls) == len(DOCUMENTS)


@pytest.mark.parametrize(
    "changes",
    [
        {"markdown": "Please sign in"},
        {"html": "<script>_cf_chl_opt</script>"},
        {"url": "https://e.test/loading"},
        {"title": "Just a moment"},
        {"template": SiteTemplate(frozenset({"loading"}), 1)},
    ],
)
def test_signal_cache_measures_again_if_an_input_changes(changes):
    def get_signals(caches, markdown="Loading", html="", url="https://e.test/a", title="", template=None):
        cache = SignalCache(template or SiteTemplate(), caches)
        document = decode_document(json.dumps({"markdown": markdown, "html": html}).encode(), "firecrawl")
        return cache.get_signals(document, url, title), cache.encode_entries()

    original_signals, entries = get_signals([])
    assert get_signals([entries], **changes)[0] == get_signals([], **changes)[0] != original_signals
