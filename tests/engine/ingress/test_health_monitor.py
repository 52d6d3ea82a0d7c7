import asyncio
import socket
import ssl

import pytest
import trustme

from crawlmon.engine.ingress.health_monitor import PRIVATE_ADDRESS_WARNING, HealthMonitor
from crawlmon.engine.receiver.handler import WebhookHandler
from crawlmon.engine.receiver.server import HttpServer
from crawlmon.model import Reachability
from crawlmon.net import http_client
from crawlmon.utils.async_tasks import TaskSet
from crawlmon.utils.formatting import SECONDS_PER_DAY


class HealthMonitorHarness(TaskSet):
    """A HealthMonitor that probes a real receiver through a proxy, with a manually advanced clock."""

    def __init__(self, runner, proxy):
        super().__init__(on_failure=pytest.fail)
        self.runner = runner
        self.now = 1000.0
        self.webhook_handler = WebhookHandler(None, None)
        self.server = HttpServer(self.webhook_handler, "127.0.0.1", 0)
        self.server_task = runner.get_loop().create_task(self.server.serve_until_stopped())
        proxy.target_url = f"http://127.0.0.1:{self.server.port}"
        self.create_monitor(proxy.url)

    def create_monitor(self, url, is_new_hostname=False):
        self.monitor = HealthMonitor(
            url, self.webhook_handler, self, self.now, is_new_hostname=is_new_hostname
        )

    def record_delivery(self, **headers):
        self.webhook_handler.last_verified_delivery = (
            self.now,
            {name.replace("_", "-"): value for name, value in headers.items()},
        )

    def advance_clock(self, seconds=1, *, step_seconds=1, expects_deliveries=False, on_step=lambda: None):
        async def run_ticks():
            for _ in range(seconds // step_seconds):
                self.now += step_seconds
                on_step()
                self.monitor.tick(self.now, expects_deliveries)
                await asyncio.gather(*self._running, return_exceptions=True)

        self.runner.run(run_ticks())
        return self.monitor.reachability


@pytest.fixture
def harness(proxy):
    with asyncio.Runner() as runner:
        harness = HealthMonitorHarness(runner, proxy)
        yield harness
        harness.server.stop()
        runner.run(asyncio.wait([harness.server_task]))


def test_monitor_probes_idle_url_once(harness, proxy):
    assert harness.advance_clock(SECONDS_PER_DAY, step_seconds=10) is Reachability.REACHABLE
    assert proxy.probe_count == 1
    assert harness.monitor.error_message == ""
    assert harness.webhook_handler.pending_probes == {}


@pytest.mark.parametrize(
    ("status_code", "expected_message"),
    [
        (200, "without reaching this crawlmon"),
        (404, "both /hooks/ and /probe/"),
        (308, "redirect"),
        (401, "requires authentication"),
        (429, "rate limit"),
        (502, "cannot forward requests"),
    ],
)
def test_probe_fails_when_response_is_not_from_receiver(harness, proxy, status_code, expected_message):
    proxy.forced_status = status_code
    assert harness.advance_clock() is Reachability.UNREACHABLE
    assert expected_message in harness.monitor.error_message


def test_probe_rejects_untrusted_certificate(harness):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    server = harness.runner.run(asyncio.start_server(print, "127.0.0.1", 0, ssl=context))
    harness.create_monitor(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    assert harness.advance_clock() is Reachability.UNREACHABLE
    assert "certificate" in harness.monitor.error_message
    server.close()


def test_monitor_skips_probes_while_deliveries_arrive(harness, proxy):
    host = proxy.url.removeprefix("http://")
    assert (
        harness.advance_clock(
            3600, step_seconds=20, expects_deliveries=True, on_step=lambda: harness.record_delivery(host=host)
        )
        is Reachability.REACHABLE
    )
    assert proxy.probe_count == 0
    assert harness.now - harness.monitor.checked_at <= 40


def test_monitor_ignores_delivery_to_other_host(harness, proxy):
    proxy.forced_status = 404
    harness.record_delivery(host=proxy.target_url.removeprefix("http://"))
    assert harness.advance_clock() is Reachability.UNREACHABLE
    harness.record_delivery(host="127.0.0.1", x_forwarded_host=proxy.url.removeprefix("http://"))
    assert harness.advance_clock() is Reachability.REACHABLE


def test_monitor_detects_failure_within_60_seconds_when_deliveries_stop(harness, proxy):
    harness.advance_clock()
    proxy.forced_status = 502
    assert harness.advance_clock(60, expects_deliveries=True) is Reachability.UNREACHABLE
    proxy.forced_status = None
    assert harness.advance_clock(2) is Reachability.REACHABLE


@pytest.mark.parametrize("status_code", [None, 502])
def test_monitor_sends_at_most_3000_probes_per_month(harness, proxy, status_code):
    proxy.forced_status = status_code
    harness.advance_clock(3600, step_seconds=5, expects_deliveries=True)
    first_hour_probe_count = proxy.probe_count
    harness.advance_clock(SECONDS_PER_DAY // 4, step_seconds=5, expects_deliveries=True)
    assert first_hour_probe_count <= 15
    assert 2000 < (proxy.probe_count - first_hour_probe_count) * 4 * 31 <= 3000


def test_monitor_ignores_delivery_received_before_invalidation(harness, proxy):
    harness.advance_clock()
    harness.record_delivery(host=proxy.url.removeprefix("http://"))
    proxy.forced_status = 502
    harness.monitor.invalidate_status()
    assert harness.monitor.reachability is Reachability.CHECKING
    assert harness.advance_clock() is Reachability.UNREACHABLE


def test_monitor_allows_grace_period_for_new_hostname(harness, proxy):
    proxy.forced_status = 530
    harness.create_monitor(proxy.url, is_new_hostname=True)
    assert harness.advance_clock(2) is Reachability.CHECKING
    assert proxy.probe_count == 0
    assert harness.advance_clock(40) is Reachability.CHECKING
    assert harness.advance_clock(40) is Reachability.UNREACHABLE


def test_monitor_warns_when_hostname_resolves_to_private_address(harness, proxy, monkeypatch):
    real_getaddrinfo = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *args, **kwargs: real_getaddrinfo("127.0.0.1", *args, **kwargs)
    )
    host = f"laptop.tailnet.invalid:{proxy.server_port}"
    harness.create_monitor(f"http://{host}")
    assert harness.advance_clock() is Reachability.REACHABLE
    assert harness.monitor.error_message == PRIVATE_ADDRESS_WARNING
    harness.record_delivery(host=host)
    assert harness.advance_clock() is Reachability.REACHABLE
    assert harness.monitor.error_message == ""


def test_probe_reports_unusable_system_proxy(harness, proxy, monkeypatch):
    monkeypatch.setattr(http_client, "is_private", lambda url: False)
    monkeypatch.setenv("all_proxy", proxy.url.replace("http:", "socks:"))
    assert harness.advance_clock() is Reachability.UNREACHABLE
    assert "The system's proxy cannot be used" in harness.monitor.error_message
