"""A store of each released format opens with all of its contents. The crawls are simulated.

The expected contents were recorded by the released code, under its names. The mappings here are written
independently of the migration's.
"""

import hashlib
from contextlib import closing
from operator import attrgetter

import apsw
import msgspec
import pytest

from crawlmon.gui.lifecycle.single_instance import ActivationRequest
from crawlmon.model import EngineStatus, IngressStatus, RemoteJob, Settings
from crawlmon.providers.firecrawl.polling import _Cursor
from crawlmon.store import Store
from crawlmon.store.deliveries import DeliveryFilter
from crawlmon.store.index import PageIndex
from crawlmon.store.integrity import check_integrity
from tests.support.commands import run_command
from tests.support.released_formats import install_released_store


def parse_mapping(text):
    return dict(pair.split("=") for pair in text.split())


JOB_FIELDS = (
    "site=start_url limit=page_limit number=sequence_number metadata=metadata_json facts=provider_data"
)
# By current class name: the attribute path of each format 1 field that has been renamed.
ATTRIBUTE_PATHS = {
    "Crawl": parse_mapping(
        f"""{JOB_FIELDS} moved_at=last_activity_at pages=page_count came_by=page_counts_by_origin
        failed_urls=failed_url_count skipped=skipped_count cancelled_pages=cancelled_count
        results=result_count deliveries=delivery_count confirmed_pages=reconciled_page_count
        polling=poll_state crawled=provider_stats.reported_page_count
        reported_failed=provider_stats.reported_failure_count total=provider_stats.estimated_total
        batches=provider_stats.batch_count credits=provider_stats.credits_used
        ref=qualified_id ended=has_ended failed=failure_count missing=missing_count surplus=surplus_count
        reached=known_page_count is_settled=is_polling_finished"""
    ),
    "PollState": parse_mapping(
        """next_at=next_poll_at last_at=last_poll_at obstacle=error_code detail=error_message
        reply=response_excerpt setbacks=consecutive_failures relisted_for=relisted_at_count
        news=webhook_sequence syncs_asked=syncs_requested syncs_done=syncs_completed"""
    ),
    "ProgressUpdate": parse_mapping(
        f"""{JOB_FIELDS} crawled=reported_page_count failed=reported_failure_count total=estimated_total
        batches=batch_count credits=credits_used"""
    ),
    "CrawlRequest": parse_mapping("batch=is_batch limit=page_limit"),
    "Settings": parse_mapping(
        """way_in=ingress_mode own_address=public_url way_in_revision=ingress_revision
        keep_awake=prevent_sleep collect_found_jobs=auto_attach_jobs"""
    ),
    "EngineStatus": parse_mapping(
        "problem=error_message keyring_problem=keyring_error keeping_awake=is_preventing_sleep"
    ),
    "IngressStatus": parse_mapping("reach=reachability address=url problem=error_message"),
    "Source": parse_mapping("old_secret_until=old_secret_expires_at"),
    "RejectionStats": parse_mapping("kept=stored_count bytes=stored_bytes evicted=evicted_count"),
    "DiscoveredJob": parse_mapping("found_at=discovered_at"),
    "UndeliveredWebhook": parse_mapping("tried_at=attempted_at"),
    "TimeBucket": parse_mapping("live=non_recovered_count recovered=recovered_count"),
    # Cursors and provider data.
    "dict": parse_mapping(
        """rows_a_reply=page_size holes=missing_ranges tail_is_fresh=reread_tail resting=stable_count_since
        firm=order_is_stable answered=has_result link=download_url monitor=monitor_id"""
    ),
}
RECORD_TYPES = {
    "Settings": Settings,
    "EngineStatus": EngineStatus,
    "WayInStatus": IngressStatus,
    "WindowCall": ActivationRequest,
}
# Tables without JSON or content, whose format 1 columns are still their leading columns.
TABLE_NAMES = parse_mapping(
    """arrivals=progress_samples listening=uptime_intervals sightings=url_occurrences
    refusal_totals=rejection_stats undelivered=undelivered_webhooks failures=failures page_keys=page_keys
    purges=purges sources=sources tombstones=tombstones"""
)


def read_as_format_1(value, expected):
    """Return `value` as plain data, with the format 1 field names that `expected` has."""
    if isinstance(expected, dict) and value is not None:
        paths = ATTRIBUTE_PATHS.get(type(value).__name__, {})
        get_field = value.__getitem__ if isinstance(value, dict) else lambda path: attrgetter(path)(value)
        return {name: read_as_format_1(get_field(paths.get(name, name)), expected[name]) for name in expected}
    if isinstance(expected, list) and value is not None:
        return list(map(read_as_format_1, value, expected, strict=True))
    return value


def assert_format_1_equal(value, expected):
    assert read_as_format_1(value, expected) == expected


def hash_bytes(data):
    return hashlib.sha256(data).hexdigest()


def snapshot_crawl(store, crawl):
    pages = store.pages
    return {
        "crawl": crawl,
        "reconciled": crawl.reconciled,
        "request": store.crawls.get_request(crawl.id),
        "pages": [
            [page.url, page.title, page.origin, hash_bytes(pages.read_json(page))[:16]]
            for page in pages.iter_pages(crawl.id, crawl.page_count)
        ],
        "failures": pages.list_failures(crawl.id),
        "results": [
            [row.kind, hash_bytes(pages.read_json(row))[:16]] for row in pages.list_results(crawl.id)
        ],
        "arrivals": store.timeline.list_buckets(crawl.id, int(crawl.first_seen_at), 3600, 1),
    }


def test_format_1_store_opens_with_all_contents(data_directory):
    expected = install_released_store(data_directory, "1")
    with Store(data_directory) as store:
        deliveries = store.deliveries.list_recent(DeliveryFilter(), limit=10**6)
        contents = {
            "settings": store.key_values.get(Settings),
            "sources": store.sources.list_all(),
            "crawls": [snapshot_crawl(store, crawl) for crawl in store.crawls.list_all()],
            "deliveries": [
                [row.type, row.status, hash_bytes(store.deliveries.read(row).body)[:16]] for row in deliveries
            ],
            "refusals": store.rejected_deliveries.list_stats(),
            "found": store.discovered_jobs.list_pending(),
            "undelivered": store.discovered_jobs.list_undelivered_webhooks(),
        }
        assert_format_1_equal(contents, expected)
        assert check_integrity(store).is_intact


def test_format_1_store_is_searchable_and_exportable(data_directory, tmp_path):
    install_released_store(data_directory, "1")
    with Store(data_directory) as store, PageIndex(store) as index:
        index.index_pending_pages()
        crawl = next(crawl for crawl in store.crawls.list_all() if crawl.label == "Nightly")
        first_page = store.pages.list_range(crawl.id, 0, 1)[0]
        assert first_page.url in [hit.page.url for hit in index.search_pages(first_page.title, crawl.id).hits]
    assert run_command(f"export {crawl.job_id} --output {tmp_path / 'pages.jsonl'}").exit_code == 0
    assert (tmp_path / "pages.jsonl").read_bytes().count(b"\n") == crawl.page_count == 7


@pytest.fixture
def expected(data_directory):
    """The contents of a format 1 store in which every persisted field has a non-default value."""
    return install_released_store(data_directory, "1-all-fields")


@pytest.fixture
def migrated_store(data_directory, expected):
    with Store(data_directory) as store:
        yield store


def test_every_crawl_field_is_migrated(migrated_store, expected):
    crawls = {str(crawl.id): crawl for crawl in migrated_store.crawls.list_all()}
    assert crawls.keys() == expected["crawls"].keys()
    assert_format_1_equal(crawls, expected["crawls"])
    assert_format_1_equal(crawls, expected["crawl_properties"])
    requests = {crawl_id: migrated_store.crawls.get_request(int(crawl_id)) for crawl_id in crawls}
    assert_format_1_equal(requests, expected["crawl_requests"])


def test_firecrawl_cursor_has_only_current_fields(migrated_store, expected):
    cursor = migrated_store.crawls.require_by_id(expected["crawl_ids"]["firecrawl_running"]).poll_state.cursor
    assert cursor
    assert cursor.keys() <= set(_Cursor.__struct_fields__)


def test_every_record_field_is_migrated(migrated_store, expected):
    records = {name: migrated_store.key_values.get(record_type) for name, record_type in RECORD_TYPES.items()}
    assert_format_1_equal(records, expected["records"])
    assert_format_1_equal(migrated_store.sources.list_all(), expected["sources"])
    assert_format_1_equal(migrated_store.rejected_deliveries.list_stats(), expected["refusal_totals"])


@pytest.mark.parametrize("variant_index", range(4))
def test_every_ingress_enum_value_is_migrated(data_directory, expected, variant_index):
    records = {name: variants[variant_index] for name, variants in expected["record_variants"].items()}
    with closing(apsw.Connection(str(data_directory.store_path))) as db:
        for name, fields in records.items():
            db.execute("REPLACE INTO records VALUES (?, ?)", (name, msgspec.json.encode(fields).decode()))
    with Store(data_directory) as store:
        assert_format_1_equal({name: store.key_values.get(RECORD_TYPES[name]) for name in records}, records)


def test_every_discovered_job_field_is_migrated(migrated_store, expected):
    rows = migrated_store.db.execute("SELECT job_id, job FROM discovered_jobs")
    jobs = {job_id: msgspec.json.decode(encoded, type=RemoteJob) for job_id, encoded in rows}
    assert_format_1_equal(jobs, expected["found_jobs"])
    pending_ids = [pending.job.job_id for pending in migrated_store.discovered_jobs.list_pending()]
    assert sorted(pending_ids) == sorted(expected["offered_job_ids"])


def read_expected_rows(expected, table):
    columns = expected["tables"][table]["columns"]
    rows = expected["tables"][table]["rows"]
    return [dict(zip(columns, row, strict=True)) for row in rows]


def test_pages_and_results_are_migrated_byte_for_byte(migrated_store, expected):
    pages = migrated_store.pages
    for row in read_expected_rows(expected, "pages"):
        if str(row["id"] >> 32) not in expected["crawls"]:
            continue  # The page belongs to a deleted crawl.
        (page,) = pages.list_by_ids([row["id"]])
        assert hash_bytes(pages.read_json(page)) == expected["page_sha256"][str(page.id)]
        assert page.url == row["url"]
        assert page.redirected_to == row["redirected_to"]
        assert page.title == row["title"]
        assert page.status_code == row["status_code"]
        assert page.origin == row["came_by"]
        assert page.change_type == row["change"]
        assert page.received_at == row["arrived_at"]
    for crawl_id, digests in expected["result_sha256"].items():
        assert [hash_bytes(pages.read_json(row)) for row in pages.list_results(int(crawl_id))] == digests


def test_deliveries_are_migrated_byte_for_byte(migrated_store, expected):
    deliveries = {row.id: row for row in migrated_store.deliveries.list_recent(DeliveryFilter(), limit=1000)}
    for expected_row in read_expected_rows(expected, "deliveries"):
        row = deliveries[expected_row["id"]]
        assert row.source == expected_row["source"]
        assert row.crawl_id == expected_row["crawl_id"]
        assert row.received_at == expected_row["arrived_at"]
        assert row.type == expected_row["type"]
        assert row.status == expected_row["outcome"]
        assert row.reason == expected_row["reason"]
        assert row.size == expected_row["size"]
        delivery = migrated_store.deliveries.read(row)
        digests = delivery and [hash_bytes(delivery.body), hash_bytes(msgspec.json.encode(delivery.headers))]
        assert digests == expected["delivery_sha256"][str(row.id)]


@pytest.mark.parametrize(("old_table", "table"), TABLE_NAMES.items())
def test_table_rows_are_migrated(migrated_store, expected, old_table, table):
    expected_rows = expected["tables"][old_table]["rows"]
    rows = [list(row[: len(expected_rows[0])]) for row in migrated_store.db.execute(f"SELECT * FROM {table}")]
    assert sorted(rows, key=repr) == sorted(expected_rows, key=repr)
