"""While another connection holds the write lock, the GUI thread stays responsive and writes wait."""

import pytest

from crawlmon.model import CrawlRequest, IngressMode, Settings
from crawlmon.services import sources
from crawlmon.services.crawls import cancel_crawl, discover_jobs, start_crawl
from crawlmon.services.ingress import configure_ingress
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from crawlmon.store import database


@pytest.fixture
def run_while_locked(store, run_coroutine, monkeypatch, loop):
    """Run a coroutine under the write lock, which the GUI thread releases once the coroutine blocks on it."""

    def install_busy_handler(db, _timeout_seconds):
        def on_busy(retry_count):
            if retry_count == 0:
                loop.call_soon_threadsafe(database.rollback_transaction, store.db)
            return True

        db.set_busy_handler(on_busy)

    def run_with_lock(coroutine):
        database.begin_transaction(store.db)
        result = run_coroutine(coroutine)
        assert not store.db.in_transaction
        return result

    monkeypatch.setattr(database, "set_lock_timeout", install_busy_handler)
    return run_with_lock


def test_source_is_added_updated_and_removed_while_store_is_locked(workspace, store, run_while_locked):
    context = workspace.context
    run_while_locked(
        sources.add_source(context, sources.build_source("a", "firecrawl", "http://127.0.0.1:1"), None)
    )
    run_while_locked(sources.update_source(context, "a", {}, api_url="http://127.0.0.1:2"))
    assert store.sources.get_by_name("a").api_url == "http://127.0.0.1:2"
    run_while_locked(sources.remove_source(context, "a"))
    assert not store.sources.list_all()


def test_jobs_are_started_cancelled_and_discovered_while_store_is_locked(
    workspace, store, connect_provider, run_while_locked
):
    provider = connect_provider(FirecrawlSimulator(pause_after=0))
    context = workspace.context
    source = workspace.sources["firecrawl"]
    crawl = run_while_locked(
        start_crawl(context, source, CrawlRequest(urls=("docs.example.com",), page_limit=5))
    )
    run_while_locked(cancel_crawl(context, crawl))
    assert store.crawls.require_by_id(crawl.id).poll_state.is_sync_pending
    external_job = provider.start_job(SimulatedSite(3), pause_after=1)
    run_while_locked(discover_jobs(context, source))
    assert [discovered_job.job.job_id for discovered_job in store.discovered_jobs.list_pending()] == [
        external_job.id
    ]


def test_ingress_is_configured_while_store_is_locked(workspace, store, run_while_locked):
    public_url = "http://127.0.0.1:1"
    run_while_locked(configure_ingress(workspace.context, IngressMode.CUSTOM_URL, public_url=public_url))
    assert store.key_values.get(Settings).public_url == public_url
