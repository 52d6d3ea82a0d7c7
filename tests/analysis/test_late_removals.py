import pytest

from crawlmon.model import PageFailure
from tests.support.commands import run_command
from tests.support.corruption import build_crawl_documents
from tests.support.crawls import add_reconciled_crawl
from tests.support.exports import read_jsonl


@pytest.mark.parametrize("incomplete_crawl_count", [1, 2])
def test_since_lists_page_removed_while_not_seen_once(store, tmp_path, incomplete_crawl_count):
    def export_removed_urls(job_id, seeds, failures=()):
        documents = build_crawl_documents(job_id, seeds)
        add_reconciled_crawl(store, job_id, documents, failures=failures, scope="site", page_limit=100)
        run_command(f"export {job_id} --since previous --output {tmp_path}/{job_id}.jsonl")
        return [row["url"] for row in read_jsonl(tmp_path / f"{job_id}.removed.jsonl")]

    add_reconciled_crawl(
        store, "first", build_crawl_documents("first", range(9)), scope="site", page_limit=100
    )
    for number in range(incomplete_crawl_count):
        failures = [PageFailure("https://e.test/1", "Timed out.", "TIMEOUT")]
        assert export_removed_urls(f"incomplete-{number}", [0], failures) == []
    assert export_removed_urls("complete", range(8)) == ["https://e.test/8"]
    assert export_removed_urls("unchanged", range(8)) == []
