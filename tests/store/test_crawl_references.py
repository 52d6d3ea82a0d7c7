import pytest

from crawlmon.model import CrawlmonError
from tests.support.crawls import add_pages


@pytest.fixture(autouse=True)
def crawls(store):
    return {job_id: add_pages(store, job_id, []) for job_id in ("01ab-7", "01ac-8", "site-1", "site-10")}


@pytest.mark.parametrize(
    ("reference", "expected_job_id"),
    [("01ab", "01ab-7"), (" 01AC ", "01ac-8"), ("main/01ab", "01ab-7"), ("site-1", "site-1")],
)
def test_resolve_reference_accepts_unique_prefix_and_prefers_complete_id(store, reference, expected_job_id):
    assert store.crawls.resolve_reference(reference).job_id == expected_job_id


def test_resolve_reference_lists_matches_of_ambiguous_prefix(store):
    with pytest.raises(CrawlmonError, match=r"matches 2 crawls.*main/01ab-7, main/01ac-8"):
        store.crawls.resolve_reference("01a")


@pytest.mark.parametrize("reference", ["", "ma", "main/", "%", "01a_", "ab-7"])
def test_resolve_reference_rejects_other_text(store, reference):
    with pytest.raises(CrawlmonError, match="no crawl"):
        store.crawls.resolve_reference(reference)


def test_resolve_reference_does_not_use_deleted_job_id_as_prefix(store, crawls):
    with store.write() as transaction:
        transaction.delete_crawl(crawls["site-1"])
    with pytest.raises(CrawlmonError, match="no crawl"):
        store.crawls.resolve_reference("site-1")
