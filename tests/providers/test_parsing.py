import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from crawlmon.model import CrawlmonError, Delivery, JobKind, JobStatus, PageOrigin, PageUpdate, Source
from crawlmon.providers import PROVIDERS
from crawlmon.providers.parsing import parse_unkeyed_page
from crawlmon.simulator import (
    SimulatedPage,
    build_apify_delivery,
    build_firecrawl_delivery,
    build_sichta_delivery,
    build_sila_delivery,
    build_tazpal_delivery,
    build_wayfern_delivery,
)
from crawlmon.utils.lenient_json import JSON_ERRORS, parse_with_repair

DOCUMENT = {"markdown": "Text", "metadata": {"scrapeId": "s1", "sourceURL": "https://a.example/"}}
CHECK = {"monitorId": "m", "checkId": "job"}
SUMMARY = {"totalPages": 3, "same": 1, "changed": 1, "new": 0, "removed": 0, "error": 1}


def apply_deliveries(store, provider, *bodies):
    source = Source("main", provider)
    with store.write() as transaction:
        for body in bodies:
            raw = body if isinstance(body, bytes) else json.dumps(body).encode()
            transaction.apply_delivery(
                source,
                Delivery({}, raw, transaction.now),
                parse_with_repair(partial(PROVIDERS[provider].parse_delivery, headers={}), raw),
            )
    return next(iter(store.crawls.list_all()), None)


def build_event(name, *data, **fields):
    return {"success": True, "type": name, "id": "job", "data": data, "metadata": {"run": "nightly"}} | fields


@pytest.mark.parametrize(
    ("body", "kind", "status", "page_count", "result_count"),
    [
        (build_event("crawl.started"), JobKind.CRAWL, "running", 0, 0),
        (build_event("crawl.page", DOCUMENT), JobKind.CRAWL, "running", 1, 0),
        (build_event("crawl.completed"), JobKind.CRAWL, "completed", 0, 0),
        (build_event("batch_scrape.started"), JobKind.BATCH, "running", 0, 0),
        (build_event("batch_scrape.page", DOCUMENT), JobKind.BATCH, "running", 1, 0),
        (build_event("batch_scrape.completed"), JobKind.BATCH, "completed", 0, 0),
        (build_event("extract.started"), JobKind.EXTRACT, "running", 0, 0),
        (build_event("extract.completed", {"data": {"a": 1}}), JobKind.EXTRACT, "completed", 0, 1),
        (build_event("extract.failed", success=False, error="No."), JobKind.EXTRACT, "failed", 0, 0),
        (build_event("agent.started"), JobKind.AGENT, "running", 0, 0),
        (build_event("agent.action", {"action": "search", "creditsUsed": 2}), JobKind.AGENT, "running", 0, 1),
        (build_event("agent.completed", {"data": [1], "creditsUsed": 9}), JobKind.AGENT, "completed", 0, 1),
        (
            build_event("agent.failed", {"creditsUsed": 1}, success=False, error="No."),
            JobKind.AGENT,
            "failed",
            0,
            0,
        ),
        (build_event("agent.cancelled", {"creditsUsed": 1}, success=False), JobKind.AGENT, "cancelled", 0, 0),
        (
            build_event("monitor.page", CHECK | {"url": "u", "status": "changed"}),
            JobKind.MONITOR,
            "running",
            1,
            0,
        ),
        (
            build_event("monitor.check.completed", CHECK | {"status": "completed", "summary": SUMMARY}),
            *(JobKind.MONITOR, "completed", 0, 1),
        ),
        # Not sent by the current server, but mentioned in the vendor's documentation.
        (build_event("crawl.failed", success=False, error="No."), JobKind.CRAWL, "failed", 0, 0),
        (build_event("crawl.cancelled"), JobKind.CRAWL, "cancelled", 0, 0),
        (build_event("crawl.page") | {"data": DOCUMENT}, JobKind.CRAWL, "running", 1, 0),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_firecrawl_event_sets_crawl_state_and_stores_data(
    store, body, kind, status, page_count, result_count
):
    crawl = apply_deliveries(store, "firecrawl", body)
    assert crawl.job_id == "job"
    assert crawl.kind == kind
    assert crawl.status == status
    assert crawl.page_count == page_count
    assert crawl.result_count == result_count
    assert crawl.error == body.get("error", "")
    assert json.loads(crawl.metadata_json) == {"run": "nightly"}
    for row in [*store.pages.list_range(crawl.id, 0, page_count), *store.pages.list_results(crawl.id)]:
        assert json.loads(store.pages.read_json(row)) in (*body["data"], body["data"], SUMMARY)


def test_firecrawl_agent_actions_are_deduplicated_by_body_without_webhook_id(store):
    first, second = (build_event("agent.action", {"action": "search", "input": text}) for text in "ab")
    assert apply_deliveries(store, "firecrawl", first, second, first).result_count == 2


def test_firecrawl_unsuccessful_page_is_stored_as_failure(store):
    failed_document = {"metadata": {"sourceURL": "https://a.example/slow"}}
    crawl = apply_deliveries(
        store, "firecrawl", build_event("crawl.page", failed_document, success=False, error="Timed out.")
    )
    assert crawl.page_count == 0
    assert crawl.failure_count == 1
    assert crawl.status == JobStatus.RUNNING
    assert [(failure.url, failure.message) for failure in store.pages.list_failures(crawl.id)] == [
        ("https://a.example/slow", "Timed out.")
    ]


def test_firecrawl_legacy_completed_event_stores_pages(store):
    body = {"type": "crawl.completed", "jobId": "old", "data": [{"content": DOCUMENT, "source": "x"}]}
    crawl = apply_deliveries(store, "firecrawl", body)
    assert json.loads(store.pages.read_json(store.pages.list_range(crawl.id, 0, 1)[0])) == DOCUMENT


@pytest.mark.parametrize(
    ("name", "status"),
    [
        *[(name, "running") for name in ("started", "discovered", "page_batch")],
        *[("completed", "completed"), ("failed", "failed"), ("canceled", "cancelled")],
    ],
)
def test_sila_event_sets_status_and_counters(store, name, status):
    crawl = apply_deliveries(
        store, "sila", build_sila_delivery("s", "job", event=f"crawl.{name}", pages_stored=70, cursor=2)[1]
    )
    assert crawl.status == status
    assert crawl.provider_stats.reported_page_count == 70
    assert crawl.provider_stats.batch_count == 2


def test_sila_counters_never_decrease(store):
    later_body, earlier_body = (
        build_sila_delivery("s", "job", pages_stored=50 * cursor, cursor=cursor)[1] for cursor in (3, 1)
    )
    crawl = apply_deliveries(store, "sila", later_body, earlier_body)
    assert crawl.provider_stats.reported_page_count == 150
    assert crawl.provider_stats.batch_count == 3
    assert crawl.missing_count == 150


@pytest.mark.parametrize("error", [None, "Out of credits"])
def test_wayfern_failed_event_sets_failed_status(store, error):
    body = build_wayfern_delivery("", "job", event="failed", error=error)[1]
    assert apply_deliveries(store, "wayfern", body).status == "failed"


def test_wayfern_completed_count_deduplicates_pages_and_reveals_missing_pages(store):
    page = SimulatedPage("https://a.example/", markdown="Text")
    bodies = [
        build_wayfern_delivery("", "job", page, completed_count=completed_count, now=timestamp)[1]
        for completed_count, timestamp in [(1, 1), (1, 2), (4, 3)]
    ]
    crawl = apply_deliveries(store, "wayfern", *bodies)
    assert crawl.page_count == 2
    assert crawl.missing_count == 2
    assert crawl.page_counts_by_origin == {PageOrigin.WEBHOOK: 2}


def test_sichta_file_set_creates_crawl_with_manifest_files_missing(store):
    body = build_sichta_delivery(
        "s", "a.example", 7, {"llms.txt": b"a", "b.md": b"b"}, "http://127.0.0.1:1/x"
    )[1]
    crawl = apply_deliveries(store, "sichta", body)
    assert crawl.job_id == "a.example-7"
    assert crawl.kind == "file_set"
    assert crawl.missing_count == 2
    assert not crawl.reconciled


def test_tazpal_page_count_excludes_failures_and_test_event_creates_no_crawl(store):
    assert (
        apply_deliveries(store, "tazpal", build_tazpal_delivery("s", None, {}, event="test.webhook")[1])
        is None
    )
    crawl = apply_deliveries(
        store, "tazpal", build_tazpal_delivery("s", "job", {"pages_crawled": 10, "pages_failed": 3})[1]
    )
    assert crawl.status == "completed"
    assert crawl.provider_stats.reported_page_count == 7
    assert crawl.failure_count == 3


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=4), children, max_size=3)
    ),
    max_leaves=5,
)
PAGE = SimulatedPage("https://a.example/", "Title", "Text")
SAMPLE_DELIVERIES = [
    ("firecrawl", json.loads(build_firecrawl_delivery("", "job", PAGE)[1])),
    (
        "firecrawl",
        build_event("monitor.check.completed", CHECK | {"status": "completed", "summary": SUMMARY}),
    ),
    ("apify", json.loads(build_apify_delivery({"id": "job", "status": "FAILED", "options": {}})[1])),
    ("sila", json.loads(build_sila_delivery("s", "job")[1])),
    ("wayfern", json.loads(build_wayfern_delivery("", "job", PAGE)[1])),
    ("sichta", json.loads(build_sichta_delivery("s", "a.example", 1, {"a": b"a"}, "")[1])),
    ("tazpal", json.loads(build_tazpal_delivery("s", "job", {"pages_crawled": 1})[1])),
]


def mutate_json(value, data):
    """Return `value` with one element, at any depth, replaced by arbitrary JSON."""
    if not value or not isinstance(value, dict | list | tuple) or data.draw(st.integers(0, 4)) == 0:
        return data.draw(JSON_VALUES)
    if isinstance(value, dict):
        key = data.draw(st.sampled_from(sorted(value)))
        return value | {key: mutate_json(value[key], data)}
    return [mutate_json(value[0], data), *value[1:]]


@pytest.mark.parametrize(("provider", "sample"), SAMPLE_DELIVERIES)
@given(st.data())
def test_parse_delivery_returns_valid_spans_or_raises_json_error_for_mutated_body(provider, sample, data):
    body = json.dumps(mutate_json(sample, data)).encode()
    try:
        updates = parse_with_repair(partial(PROVIDERS[provider].parse_delivery, headers={}), body).updates
    except JSON_ERRORS:
        return
    assert all(
        isinstance(json.loads(body[update.start : update.end]), dict)
        for update in updates
        if isinstance(update, PageUpdate)
    )


@pytest.mark.parametrize(
    ("provider", "user_input", "expected_url"),
    [
        ("firecrawl", " localhost:3002/v2/ ", "http://localhost:3002"),
        ("firecrawl", "HTTPS://API.Firecrawl.dev/v1/crawl", ""),
        ("firecrawl", "https://proxy.example/firecrawl/", "https://proxy.example/firecrawl"),
        ("wayfern", "custom.example/api/v1", "https://custom.example"),
        ("sichta", "https://cdn.example/bundles/", "https://cdn.example"),
        ("sila", "https://s.example/c/{crawl_id}?at={cursor}", "https://s.example/c/{crawl_id}?at={cursor}"),
    ],
)
def test_normalize_api_url_returns_base_url(provider, user_input, expected_url):
    assert PROVIDERS[provider].normalize_api_url(user_input) == expected_url


@pytest.mark.parametrize(
    ("provider", "user_input", "expected_message"),
    [
        ("sila", "https://s.example/pages", "must contain {crawl_id}"),
        ("firecrawl", "ftp://a.example", "not an http"),
        ("firecrawl", "https://me:word@a.example", "password"),
    ],
)
def test_normalize_api_url_rejects_invalid_url_with_cause(provider, user_input, expected_message):
    with pytest.raises(CrawlmonError, match=expected_message):
        PROVIDERS[provider].normalize_api_url(user_input)


@pytest.mark.parametrize(
    "template",
    [
        '{"type":"crawl.page","id":"job","data":[PAGE],"metadata":{}}',
        '{"type":"crawl.page","id":"job","data":[PAGE,PAGE]}',
        '{"type":"crawl.page","id":"job","data":[PAGE],"metadata":{"items":[{}],"text":"}]"}}',
        '{"type":"crawl.page","id":"job","metadata":{"data":[{}]},"data":[PAGE]}',
        '{"type":"crawl.page","id":"job","metadata":{"data":[{}]},"data": [PAGE ]}',
        '{"type":"crawl.page","id":"job","data":[{}],"data": [PAGE ]}',
    ],
)
def test_firecrawl_page_event_has_exact_page_spans(template):
    page_json = json.dumps(DOCUMENT)
    body = template.replace("PAGE", page_json).encode()
    updates = PROVIDERS["firecrawl"].parse_delivery(body, {}).updates
    spans = [body[update.start : update.end].decode() for update in updates if isinstance(update, PageUpdate)]
    assert spans == [page_json] * template.count("PAGE")


@given(st.text(alphabet='a/u\\"\n\b\x01\x7fé\u2028😀', max_size=6))
def test_unkeyed_page_digest_depends_on_text_but_not_on_escaping(text):
    def compute_digest(encoded_text):
        return parse_unkeyed_page(Raw(f'{{"url":"https://a.example/","markdown":{encoded_text}}}'), 0).digest

    minimal = json.dumps(text, ensure_ascii=False)
    variants = (minimal, minimal.replace("/", "\\/"), json.dumps(text))
    assert len(set(map(compute_digest, variants))) == 1
    assert compute_digest(json.dumps(f"{text}a")) != compute_digest(minimal)
