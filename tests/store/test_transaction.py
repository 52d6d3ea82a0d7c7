import json
import tempfile
from pathlib import Path

import apsw
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlmon.model import Delivery, RemoteJob, Source
from crawlmon.providers import PROVIDERS
from crawlmon.simulator import (
    RACED_REDIRECT_ERROR,
    SimulatedPage,
    build_firecrawl_delivery,
    build_sichta_delivery,
    build_sila_delivery,
    build_tazpal_delivery,
    build_wayfern_delivery,
)
from crawlmon.store import Store
from crawlmon.store.errors import StoreError
from crawlmon.store.schema import FORMAT_VERSION
from crawlmon.system.data_directory import DataDirectory

NOW = 1_800_000_000
PAGE_A = SimulatedPage("https://site.example/a", "a", "Text of a")
PAGE_B = SimulatedPage("https://site.example/b", "b", "Text of b")
TIMEOUT_URL = "https://site.example/slow"


def build_firecrawl_event(event_type, *data, **fields):
    return {}, json.dumps({"type": event_type, "id": "job", "data": data} | fields).encode()


def build_monitor_page_event(url, status):
    return build_firecrawl_event(
        "monitor.page", {"monitorId": "m", "url": url, "status": status, "error": "Timed out."}
    )


EVENTS_BY_SCENARIO = {
    "crawl": [
        build_firecrawl_delivery("", "job", event="crawl.started", metadata={"run": "1"}),
        *(build_firecrawl_delivery("", "job", page) for page in (PAGE_A, PAGE_B, PAGE_B)),
        *(
            build_firecrawl_delivery("", "job", SimulatedPage(TIMEOUT_URL, error=error))
            for error in ("Timed out.", RACED_REDIRECT_ERROR)
        ),
        build_firecrawl_delivery("", "job", event="crawl.completed"),
        build_firecrawl_event("crawl.cancelled"),
    ],
    "agent": [
        build_firecrawl_event("agent.started"),
        *(
            build_firecrawl_event("agent.action", {"action": "scrape", "creditsUsed": credits_used})
            for credits_used in (1, 2)
        ),
        build_firecrawl_event("agent.completed", {"data": 42, "creditsUsed": 3}),
    ],
    "monitor": [
        *(
            build_monitor_page_event(PAGE_A.url, "error"),
            build_monitor_page_event(PAGE_A.url, "changed"),
            build_monitor_page_event(PAGE_B.url, "error"),
        ),
        build_firecrawl_event(
            "monitor.check.completed", {"status": "partial", "summary": {"totalPages": 2, "error": 1}}
        ),
    ],
    "sila": [
        build_sila_delivery(
            "s",
            "job",
            event=f"crawl.{event_name}",
            pages_stored=50 * sequence_number,
            cursor=sequence_number,
            now=NOW - 9 + sequence_number,
        )
        for sequence_number, event_name in enumerate(["started", "page_batch", "page_batch", "completed"])
    ],
    "wayfern": [
        build_wayfern_delivery("", "job", event="started", completed_count=0, now=NOW - 9),
        *(
            build_wayfern_delivery("", "job", page, completed_count=page_count, now=NOW - 5)
            for page_count, page in enumerate((PAGE_A, PAGE_B, PAGE_A), 1)
        ),
        build_wayfern_delivery("", "job", event="completed", completed_count=3, failed_count=1, now=NOW - 1),
    ],
    "sichta": [
        build_sichta_delivery(
            "s", "site.example", sequence_number, {"a": b"a"}, "", now=NOW - sequence_number
        )
        for sequence_number in (1, 2)
    ],
    "tazpal": [
        build_tazpal_delivery("s", job_id, {"pages_crawled": 3}, now=NOW - 1)
        for job_id in ("job", "other", None)
    ],
}


def apply_delivery(store, provider, body):
    with store.write(NOW) as transaction:
        transaction.apply_delivery(
            Source("main", provider), Delivery({}, body, NOW), PROVIDERS[provider].parse_delivery(body, {})
        )


def compute_final_state(scenario, events):
    with tempfile.TemporaryDirectory() as directory, Store(DataDirectory(Path(directory))) as store:
        store.db.pragma("synchronous", "OFF")
        for _, body in events:
            apply_delivery(store, scenario if scenario in PROVIDERS else "firecrawl", body)
        return {
            crawl.job_id: (
                msgspec.to_builtins(crawl) | {"id": 0, "delivery_count": 0, "poll_state": 0},
                sorted(
                    store.pages.read_json(row) for row in store.pages.iter_pages(crawl.id, crawl.page_count)
                ),
                store.pages.list_failures(crawl.id),
                sorted(store.pages.read_json(row) for row in store.pages.list_results(crawl.id)),
            )
            for crawl in store.crawls.list_all()
        }


@pytest.mark.parametrize("scenario", EVENTS_BY_SCENARIO)
def test_state_is_independent_of_delivery_order_and_repetition(scenario):
    events = EVENTS_BY_SCENARIO[scenario]
    expected = compute_final_state(scenario, events)
    assert expected

    @settings(max_examples=25)
    @given(
        st.lists(st.sampled_from(events), max_size=6).flatmap(
            lambda repeated_events: st.permutations(events + repeated_events)
        )
    )
    def assert_same_state(shuffled_events):
        assert compute_final_state(scenario, shuffled_events) == expected

    assert_same_state()


def test_deleted_crawl_is_recreated_by_attach_but_not_by_delivery(store):
    body = build_firecrawl_delivery("", "job", PAGE_A)[1]
    apply_delivery(store, "firecrawl", body)
    with store.write() as transaction:
        transaction.delete_crawl(store.crawls.resolve_reference("job"))
    apply_delivery(store, "firecrawl", body)
    assert store.crawls.list_all() == []
    with store.write() as transaction:
        transaction.attach_job(Source("main", "firecrawl"), RemoteJob("job"))
    apply_delivery(store, "firecrawl", body)
    assert store.crawls.resolve_reference("job").page_count == 1


def test_transaction_is_rolled_back_on_exception(store):
    with pytest.raises(ZeroDivisionError), store.write() as transaction:
        transaction.attach_job(Source("main", "firecrawl"), RemoteJob("job")).page_count /= 0
    assert store.crawls.list_all() == []


def test_store_has_private_permissions_and_durable_commits(store):
    assert store.data_directory.store_path.stat().st_mode & 0o077 == 0
    assert store.data_directory.path.stat().st_mode & 0o077 == 0
    assert store.db.pragma("journal_mode") == "wal"
    assert store.db.pragma("synchronous") == 2  # FULL


@pytest.mark.parametrize(
    ("pragma_sql", "expected_error"),
    [
        (f"PRAGMA user_version = {FORMAT_VERSION + 1}", "newer crawlmon"),
        ("PRAGMA application_id = 1", "not a crawlmon"),
    ],
)
def test_newer_or_foreign_store_is_rejected_without_modification(data_directory, pragma_sql, expected_error):
    Store(data_directory).close()
    db = apsw.Connection(str(data_directory.store_path))
    db.execute(pragma_sql)
    db.close()
    original_bytes = data_directory.store_path.read_bytes()
    with pytest.raises(StoreError, match=expected_error):
        Store(data_directory)
    assert data_directory.store_path.read_bytes() == original_bytes


def test_corrupt_store_is_reported_without_modification(data_directory):
    data_directory.create_private_file(data_directory.store_path).write_bytes(b"damaged " * 1000)
    with pytest.raises(StoreError, match="damaged"):
        Store(data_directory)
    assert data_directory.store_path.read_bytes() == b"damaged " * 1000
