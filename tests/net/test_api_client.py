"""`ApiClient` against loopback servers: proxies, compression, TLS errors and error statuses."""

import asyncio
import gzip
import socket
import ssl
import threading
import time
import tracemalloc
from contextlib import aclosing, contextmanager, suppress

import pytest
import trustme

from crawlmon.model import PollErrorCode, ProviderError, Secrets, Source
from crawlmon.net import api_client, http_client
from crawlmon.net.api_client import ApiClient
from tests.support.loopback import LoopbackServer, SilentHandler


@contextmanager
def serve_response(body, status=200, **headers):
    """Serve `body` on a loopback port. Yield the server's URL and the list of requested paths."""
    requested_paths = []

    class Handler(SilentHandler):
        def do_GET(self):  # noqa: N802
            requested_paths.append(self.path)
            self.send_response_only(status)
            for name, value in (headers | {"content_length": len(body)}).items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

        def do_POST(self):  # noqa: N802
            self.do_GET()

    with LoopbackServer(Handler) as server:
        yield server.origin, requested_paths


def fetch_body(base_url, method="GET"):
    async def send_request():
        async with aclosing(
            ApiClient(Source("main", "firecrawl", base_url), Secrets(api_key="fc-key"), "")
        ) as client:
            return (await client.send_request(method, "/route")).body

    return asyncio.run(send_request())


def capture_provider_error(base_url, method="GET"):
    with pytest.raises(ProviderError) as exc_info:
        fetch_body(base_url, method)
    return exc_info.value


@pytest.fixture(autouse=True)
def clear_proxy_environment(monkeypatch):
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)


def test_request_bypasses_proxy_for_private_host(monkeypatch):
    with serve_response(b"proxy") as (proxy_url, proxied_paths), serve_response(b"server") as (server_url, _):
        monkeypatch.setenv("http_proxy", proxy_url)
        assert fetch_body(server_url) == b"server"
        assert proxied_paths == []


def test_request_uses_scheme_proxy_for_public_host_unless_excluded(monkeypatch):
    monkeypatch.setattr(http_client, "is_private", lambda url: False)
    with serve_response(b"proxy") as (proxy_url, proxied_paths), serve_response(b"server") as (server_url, _):
        monkeypatch.setenv("http_proxy", proxy_url.removeprefix("http://"))
        monkeypatch.setenv("all_proxy", proxy_url.replace("http:", "socks:"))
        monkeypatch.setenv("no_proxy", "fd00::/8")
        assert fetch_body(server_url) == b"proxy"
        assert proxied_paths == [f"{server_url}/route"]
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert fetch_body(server_url) == b"server"


def test_invalid_proxy_error_omits_password(monkeypatch):
    monkeypatch.setattr(http_client, "is_private", lambda url: False)
    with serve_response(b"server") as (server_url, requested_paths):
        monkeypatch.setenv("all_proxy", server_url.replace("http://", "socks://me:hunter2@"))
        message = str(capture_provider_error(server_url))
    assert "proxy" in message
    assert "hunter2" not in message
    assert requested_paths == []


def test_gzip_response_is_decompressed():
    with serve_response(gzip.compress(b"text" * 100_000), content_encoding="gzip") as (server_url, _):
        assert fetch_body(server_url) == b"text" * 100_000


@pytest.mark.parametrize("layer_count", [1, 2])
def test_oversized_gzip_response_is_rejected_in_bounded_memory(monkeypatch, layer_count):
    monkeypatch.setattr(api_client, "MAX_RESPONSE_BYTES", 1 << 20)
    body = bytes(48 << 20)
    for _ in range(layer_count):
        body = gzip.compress(body)
    with serve_response(b"") as (server_url, _):
        fetch_body(server_url)  # Warm up, so that the peak memory excludes deferred imports.
    with serve_response(body, content_encoding=", ".join(["gzip"] * layer_count)) as (server_url, _):
        tracemalloc.start()
        try:
            error_code = capture_provider_error(server_url).error_code
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert error_code is PollErrorCode.INVALID_RESPONSE
    assert peak_bytes < 16 << 20


def test_corrupt_gzip_response_is_transient_error():
    with serve_response(b"not gzip", content_encoding="gzip") as (server_url, _):
        assert capture_provider_error(server_url).is_transient


def test_tls_read_error_sets_may_have_succeeded(monkeypatch):
    authority = trustme.CA()
    client_context = ssl.create_default_context()
    authority.configure_trust(client_context)
    monkeypatch.setattr(http_client, "get_ssl_context", lambda: client_context)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)

    def send_corrupt_record():
        connection, _ = listener.accept()
        with (
            connection.dup() as raw_socket,
            server_context.wrap_socket(connection, server_side=True) as tls_socket,
        ):
            tls_socket.recv(4096)
            raw_socket.sendall(b"\x17\x03\x03\x00\x20" + bytes(32))
            raw_socket.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_corrupt_record, daemon=True).start()
        error = capture_provider_error(f"https://127.0.0.1:{listener.getsockname()[1]}")
    assert error.error_code is PollErrorCode.PROVIDER_DOWN
    assert error.may_have_succeeded


@pytest.mark.parametrize(
    ("body", "error_code"),
    [
        (b"<html>Blocked</html>", PollErrorCode.INVALID_RESPONSE),
        (b'{"error": "Forbidden"}', PollErrorCode.INVALID_API_KEY),
    ],
)
def test_status_403_is_invalid_api_key_only_with_json_body(body, error_code):
    with serve_response(body, 403) as (server_url, _):
        assert capture_provider_error(server_url).error_code is error_code


def test_status_422_error_includes_validation_message():
    with serve_response(b'{"detail": [{"loc": ["body"], "msg": "URL too long"}]}', 422) as (server_url, _):
        assert "URL too long" in str(capture_provider_error(server_url))


@pytest.mark.parametrize(
    ("server_message", "is_key_error"),
    [("This website is no longer supported", False), ("This API key is read-only", True)],
)
def test_status_403_for_post_names_key_only_if_server_does(server_message, is_key_error):
    with serve_response(b'{"error": "%s"}' % server_message.encode(), 403) as (server_url, _):
        error = capture_provider_error(server_url, "POST")
    assert (error.error_code is PollErrorCode.INVALID_API_KEY) == is_key_error
    assert ("API key" in str(error)) == is_key_error
    assert server_message in str(error)


@pytest.mark.parametrize(
    ("body", "is_route_missing"),
    [
        (b"<pre>Cannot GET /route</pre>", True),
        (b'{"message": "Cannot GET /route", "error": "Not Found"}', True),
        (b'{"detail": "Not Found"}', True),
        (b'{"message": "Crawl not found", "error": "Not Found"}', False),
        (b'{"error": "Job not found"}', False),
        (b"", False),
    ],
)
def test_status_404_distinguishes_missing_route_from_missing_job(body, is_route_missing):
    with serve_response(body, 404) as (server_url, _):
        error = capture_provider_error(server_url)
    assert error.is_route_missing == is_route_missing
    assert ("has no route /route" in str(error)) == is_route_missing


@pytest.mark.parametrize(
    ("variable_name", "content", "expected_cause"),
    [
        ("SSL_CERT_FILE", None, "No such file"),
        ("SSL_CERT_FILE", "text", "no valid PEM certificate"),
        ("SSL_CERT_DIR", None, "No such directory"),
    ],
)
def test_invalid_tls_variable_error_names_variable(
    monkeypatch, tmp_path, variable_name, content, expected_cause
):
    path = tmp_path / "certificates"
    if content:
        path.write_text(content)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv(variable_name, str(path))
    http_client.get_ssl_context.cache_clear()
    with serve_response(b"") as (server_url, _):
        message = str(capture_provider_error(server_url))
    assert f"{variable_name}={path}" in message
    assert expected_cause in message


@pytest.mark.parametrize(
    ("headers", "clock_offset_seconds", "expected_delay_seconds"),
    [
        ({"retry_after": "60"}, -7200, 60),  # The clock is set back.
        ({"retry_after": "60"}, 7200, 0),  # System sleep: only the wall clock advances.
        ({"retry_after": "Mon, 01 Jan 2001 00:01:00 GMT", "date": "Mon, 01 Jan 2001 00:00:00 GMT"}, 0, 60),
    ],
)
def test_rate_limit_delay_is_independent_of_local_clock(
    monkeypatch, headers, clock_offset_seconds, expected_delay_seconds
):
    async def trigger_rate_limit(client):
        async with aclosing(client):
            with pytest.raises(ProviderError, match="rate limit"):
                await client.send_request("GET", "/route")

    with serve_response(b"", 429, **headers) as (server_url, _):
        client = ApiClient(Source("main", "firecrawl", server_url), Secrets(), "")
        asyncio.run(trigger_rate_limit(client))
    now = time.time() + clock_offset_seconds
    monkeypatch.setattr(time, "time", lambda: now)
    assert max(client.rate_limited_until - now, 0) == pytest.approx(expected_delay_seconds, abs=10)
