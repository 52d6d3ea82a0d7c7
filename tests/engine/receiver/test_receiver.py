import gzip
import hashlib
import hmac
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from crawlmon.engine.receiver.authentication import MAX_BODY_BYTES
from crawlmon.engine.receiver.http_protocol import ConnectionLimits
from crawlmon.model import Delivery
from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    SilaSimulator,
    SimulatedPage,
    SimulatedSite,
    SimulatedWebhook,
    WayfernSimulator,
    build_firecrawl_delivery,
)
from crawlmon.store.deliveries import DeliveryFilter
from crawlmon.store.rejected_deliveries import MAX_STORED_BODY_BYTES
from tests.support.app_harness import get_expected_pages
from tests.support.proxy import FakeProxy
from tests.support.wait import wait_until

SECRET = "the-signing-secret"
PAGE = SimulatedPage("https://a.example/", "Title", "Text")


@pytest.fixture
def provider(app):
    simulator = app.add_source(
        FirecrawlSimulator(signing_secret=SECRET, faults=FaultConfig(api_outage_status=503))
    )
    app.start_engine()
    return simulator


def sign_body(body):
    digest = hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
    return {"X-Firecrawl-Signature": f"sha256={digest}"}, body


def open_connection(app, request_bytes=b""):
    connection = socket.create_connection(("127.0.0.1", app.port), timeout=30)
    connection.sendall(request_bytes)
    return connection


def build_request_head(*headers):
    return b"\r\n".join([b"POST /hooks/main HTTP/1.1", b"Host: x", *headers, b"", b""])


def test_verified_delivery_returns_200_and_is_stored(app, provider):
    page_delivery = build_firecrawl_delivery(SECRET, "job", PAGE)
    unknown_event_body = b'{"type": "crawl.paused", "id": "job"}'
    deeply_nested_body = b'{"type": "x", "data": ' + b"[" * 100_000
    deliveries = [
        page_delivery,
        page_delivery,
        *map(sign_body, [unknown_event_body, b"not JSON \xff", deeply_nested_body, b""]),
    ]
    assert [app.post_delivery(body) for body in deliveries] == [200] * 6
    assert app.get_delivery_statuses() == ["accepted", "duplicate", "accepted", *["unreadable"] * 3]
    rows = app.store.deliveries.list_recent(DeliveryFilter(), limit=6)[::-1]
    assert [app.store.deliveries.read(row).body for row in rows] == [body for _, body in deliveries]


def test_unverified_delivery_returns_401_and_stores_no_page(app, provider):
    for secret in ("wrong", ""):
        assert app.post_delivery(build_firecrawl_delivery(secret, "job", PAGE)) == 401
    unsigned_reason, mismatch_reason = (
        row["reason"] for row in app.run_json_command("deliveries --outcome refused")
    )
    assert "does not match" in mismatch_reason
    assert "SELF_HOSTED_WEBHOOK_HMAC_SECRET" in unsigned_reason
    assert app.run_json_command("crawls") == []


def test_delivery_returns_503_when_source_has_no_secret(app):
    app.add_source(FirecrawlSimulator(signing_secret=""))
    app.start_engine()
    assert app.post_delivery(build_firecrawl_delivery("", "job", PAGE)) == 503


def test_receiver_serves_only_post_to_source_hook(app, provider):
    with httpx.Client(base_url=f"http://127.0.0.1:{app.port}", trust_env=False) as client:
        responses = [
            client.post("/hooks/other"),
            client.get("/hooks/main"),
            client.get("/"),
            client.get("/probe/guess"),
        ]
    assert [response.status_code for response in responses] == [404, 405, 404, 404]
    assert app.get_delivery_statuses() == []


def test_receiver_accepts_delivery_for_newly_added_source(app, provider):
    new_provider = app.add_source(FirecrawlSimulator(), "late")
    assert (
        app.post_delivery(build_firecrawl_delivery(new_provider.signing_secret, "job", PAGE), "LATE/") == 200
    )


def test_malformed_fields_do_not_fail_other_deliveries_in_commit(app, provider):
    def build_delivery(index):
        metadata = {"scrapeId": index, "sourceURL": f"https://a.example/{index}"}
        malformed_fields = [
            {"title": ["a", "b"]},
            {"title": "\ud800\0"},
            {"statusCode": 10**30},
            {"title": {"a": 1}},
        ]
        page = {"markdown": "Text", "metadata": metadata | malformed_fields[index % 4]}
        body = json.dumps({"type": "crawl.page", "id": "job", "data": [page]}).encode()
        return sign_body(body.replace(b"Text", b"Te\xffxt") if index % 5 == 0 else body)

    with ThreadPoolExecutor(16) as executor:
        assert set(executor.map(app.post_delivery, map(build_delivery, range(1, 81)))) == {200}
    assert app.get_crawl("job").page_count == 80


def test_oversized_content_length_returns_413_before_body(app, provider):
    with open_connection(app, build_request_head(b"Content-Length: %d" % (MAX_BODY_BYTES + 1))) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_oversized_chunked_body_returns_413(app, provider):
    with open_connection(app, build_request_head(b"Transfer-Encoding: chunked")) as connection:
        for _ in range((MAX_BODY_BYTES >> 20) + 1):
            connection.sendall(b"100000\r\n" + bytes(1 << 20) + b"\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_oversized_header_aborts_connection(app, provider):
    with (
        open_connection(app, b"POST /hooks/main HTTP/1.1\r\nX: ") as connection,
        pytest.raises(ConnectionError),
    ):
        connection.sendall(b"a" * 100_000_000)


def test_stalled_large_bodies_do_not_block_small_deliveries(app, provider):
    with ExitStack() as stack:
        stalled_connections = [
            stack.enter_context(open_connection(app, build_request_head(b"Content-Length: 60000000")))
            for _ in range(3)
        ]
        for connection in stalled_connections:
            connection.sendall(bytes(50_000_000))
        assert app.post_delivery(build_firecrawl_delivery(SECRET, "job", PAGE)) == 200
        assert stalled_connections[-1].recv(12) == b"HTTP/1.1 503"


def build_request(*headers):
    signed_headers, body = build_firecrawl_delivery(SECRET, "job", PAGE)
    signature = b"X-Firecrawl-Signature: " + signed_headers["X-Firecrawl-Signature"].encode()
    return build_request_head(signature, b"Content-Length: %d" % len(body), *headers) + body


@pytest.mark.parametrize("is_chunked", [False, True])
def test_upgrade_request_is_stored_and_keeps_connection_open(app, provider, is_chunked):
    headers, body = build_firecrawl_delivery(SECRET, "job", PAGE)
    headers |= {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    with httpx.Client(base_url=f"http://127.0.0.1:{app.port}", trust_env=False) as client:
        for _ in range(2):
            content = iter([body[:9], body[9:]]) if is_chunked else body
            response = client.post("/hooks/main", content=content, headers=headers)
            assert response.status_code == 200
            assert "connection" not in response.headers
    assert app.get_delivery_statuses() == ["accepted", "duplicate"]


@pytest.mark.parametrize("signed_form", ["compressed", "decompressed"])
def test_gzip_delivery_is_stored_decompressed(app, provider, signed_form):
    _, body = build_firecrawl_delivery(SECRET, "job", PAGE)
    compressed_body = gzip.compress(body)
    headers, _ = sign_body(compressed_body if signed_form == "compressed" else body)
    assert app.post_delivery((headers | {"Content-Encoding": "gzip"}, compressed_body)) == 200
    [row] = app.store.deliveries.list_recent(DeliveryFilter(), limit=2)
    assert app.store.deliveries.read(row).body == body
    assert [crawl.page_count for crawl in app.store.crawls.list_all()] == [1]


def test_invalid_gzip_delivery_is_rejected_with_its_cause(app, provider):
    headers = sign_body(b"{}")[0] | {"Content-Encoding": "gzip"}
    bodies = [gzip.compress(b"[]"), gzip.compress(b"{}")[:-9], gzip.compress(bytes(MAX_BODY_BYTES + 1), 1)]
    assert [app.post_delivery((headers, body)) for body in bodies] == [401, 400, 413]
    assert app.get_delivery_statuses() == ["refused"] * 3


def test_expect_header_returns_100_continue(app, provider):
    request_head, blank_line, body = build_request(b"Expect: 100-continue").partition(b"\r\n\r\n")
    with open_connection(app, request_head + blank_line) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(
    ("request_bytes", "expected_status", "expected_delivery_count"),
    [
        (build_request(b"Connection: close"), b"200", 1),
        (build_request().replace(b"HTTP/1.1", b"HTTP/1.0"), b"200", 1),
        (build_request() + build_request(), b"200", 1),
        (build_request() + b"\x00 not HTTP", b"200", 1),
        (build_request(b"Connection: Upgrade, close", b"Upgrade: h2c"), b"200", 1),
        (build_request(b"Transfer-Encoding: chunked"), b"400", 0),
        (b"\x16\x03\x01 TLS ClientHello", b"400", 0),
    ],
    ids=["close", "1.0", "pipelined", "trailing bytes", "upgrade", "conflicting framing", "TLS"],
)
def test_non_reusable_connection_gets_one_response_and_is_closed(
    app, provider, request_bytes, expected_status, expected_delivery_count
):
    with open_connection(app, request_bytes) as connection, connection.makefile("rb") as response_stream:
        response_bytes = response_stream.read()
    assert response_bytes[9:12] == expected_status
    assert response_bytes.count(b"Content-Length") == 1
    assert b"Connection: close" in response_bytes
    assert len(app.get_delivery_statuses()) == expected_delivery_count


def test_request_is_parsed_when_sent_byte_by_byte(app, provider):
    with open_connection(app) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for _ in range(2):
            for byte in build_request():
                connection.sendall(bytes([byte]))
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert app.get_crawl("job").page_count == 2


@pytest.mark.parametrize(
    ("max_connections", "timeout_seconds", "expected_closed_count"),
    [(200, 60, 300), (1000, 1, 500)],
    ids=["connection limit", "timeout"],
)
def test_idle_connections_are_closed_without_blocking_deliveries(
    app, max_connections, timeout_seconds, expected_closed_count
):
    app.add_source(FirecrawlSimulator(signing_secret=SECRET))
    limits = ConnectionLimits(max_connections=max_connections, request_timeout_seconds=timeout_seconds)
    app.start_engine(connection_limits=limits)
    with ExitStack() as stack:
        partial_requests = [b"", b"POST /hooks/ma", build_request_head(b"Content-Length: 100") + b"{"]
        idle_connections = [
            stack.enter_context(open_connection(app, partial_requests[index % 3])) for index in range(500)
        ]
        assert app.post_delivery(build_firecrawl_delivery(SECRET, "job", PAGE)) == 200
        wait_until(lambda: sum(map(is_closed, idle_connections)) >= expected_closed_count)


def is_closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def test_rejected_deliveries_are_evicted_above_max_bytes(store):
    for index in range(50):
        store.rejected_deliveries.add(
            "main", Delivery({}, os.urandom(10_000), index), "Wrong.", max_bytes=150_000
        )
    (stats,) = store.rejected_deliveries.list_stats()
    assert stats.stored_count == 10
    assert stats.evicted_count == 40
    assert stats.stored_bytes <= 150_000
    assert [row.received_at for row in store.deliveries.list_recent(DeliveryFilter(), limit=99)] == [
        *range(49, 39, -1)
    ]


def test_oversized_rejected_delivery_is_counted_without_evicting_others(store):
    for body in (b"{}", bytes(MAX_STORED_BODY_BYTES + 1)):
        store.rejected_deliveries.add(
            "main", Delivery({}, body, 0), "Wrong.", max_bytes=MAX_STORED_BODY_BYTES
        )
    (stats,) = store.rejected_deliveries.list_stats()
    assert stats.stored_count == 1
    assert stats.evicted_count == 1


@pytest.mark.parametrize("simulator_class", [FirecrawlSimulator, WayfernSimulator])
def test_corrected_secret_ingests_only_verified_rejected_deliveries(app, simulator_class):
    provider = app.add_source(
        simulator_class(faults=FaultConfig(api_outage_status=503)), signing_secret="mistyped"
    )
    app.start_engine()
    job = provider.start_job(SimulatedSite(60), app.create_webhook())
    job.wait()
    provider.start_job(SimulatedSite(0), app.create_webhook(secret="forged", events=["started"])).wait()
    assert app.run_json_command("crawls") == []
    app.update_secrets(signing_secret=provider.signing_secret)
    wait_until(lambda: app.get_delivery_statuses(status="refused") == ["refused"])
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_sync_reverifies_delivery_as_of_received_at(app):
    provider = app.add_source(SilaSimulator(faults=FaultConfig(clock_skew_seconds=-7200)))
    with FakeProxy() as endpoint:
        endpoint.forced_status = 200
        job = provider.start_job(SimulatedSite(3), SimulatedWebhook(endpoint.url))
        job.wait()
    for delivery in job.deliveries:
        headers, body = delivery.build_request()
        lowercase_headers = {name.lower(): value for name, value in headers.items()}
        app.store.rejected_deliveries.add(
            "main", Delivery(lowercase_headers, body, job.created_at - 7200), "Wrong."
        )
    assert app.run_command("sync").exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert app.get_delivery_statuses(status="refused") == []


def test_rejection_reason_reports_clock_skew(app):
    provider = app.add_source(SilaSimulator(faults=FaultConfig(clock_skew_seconds=420)))
    app.start_engine()
    provider.start_job(SimulatedSite(0), app.create_webhook()).wait()
    assert {row["reason"] for row in app.run_json_command("deliveries")} == {
        "This computer's clock is 7 min behind the sender's."
    }
