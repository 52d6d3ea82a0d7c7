import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from crawlmon.engine.ingress import health_monitor, tunnel_supervisor
from crawlmon.model import IngressMode, PageOrigin, Reachability
from crawlmon.services.ingress import request_recheck
from crawlmon.services.webhooks import get_webhook_endpoint
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite, SimulatedWebhook
from crawlmon.system import processes
from tests.support.app_harness import get_expected_pages
from tests.support.processes import is_process_alive
from tests.support.tunnels import set_ingress_mode, wait_for_ingress_status
from tests.support.wait import wait_until


@pytest.fixture(autouse=True)
def select_cloudflared_mode(store, cloudflared, monkeypatch):
    monkeypatch.setattr(health_monitor, "_DNS_PROPAGATION_DELAY_SECONDS", 0)
    set_ingress_mode(store, IngressMode.CLOUDFLARED)


def test_crawl_is_completed_by_polling_when_tunnel_is_replaced(app, store, cloudflared):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    initial_status = wait_for_ingress_status(store, Reachability.REACHABLE)
    endpoint = get_webhook_endpoint(store, store.sources.get_by_name("main"))
    assert endpoint.url == f"{initial_status.url}/hooks/main"
    assert endpoint.unreachable_reason == ""
    job = provider.start_job(SimulatedSite(30), SimulatedWebhook(endpoint.url), pause_after=10)
    app.wait_for_crawl(job, lambda crawl: crawl.page_counts_by_origin.get(PageOrigin.WEBHOOK))

    cloudflared.send_signal(signal.SIGKILL)
    wait_for_ingress_status(store, Reachability.UNREACHABLE)
    job.run_to_completion()
    wait_for_ingress_status(store, Reachability.REACHABLE)
    assert app.wait_until_reconciled(job).page_counts_by_origin[PageOrigin.RECOVERED] >= 20
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert len(cloudflared.invocations) == 2


def test_cloudflared_inherits_no_secrets_or_user_configuration(app, store, cloudflared, monkeypatch):
    monkeypatch.setenv("CRAWLMON_MAIN_API_KEY", "secret")
    monkeypatch.setenv("TUNNEL_NAME", "another")
    app.start_engine()
    [invocation] = wait_until(lambda: cloudflared.invocations)
    options = dict(zip(invocation["arguments"][1::2], invocation["arguments"][2::2], strict=True))
    assert options["--url"] == f"http://127.0.0.1:{app.port}"
    assert Path(options["--config"]).read_text() == "no-autoupdate: true\n"
    assert not {"CRAWLMON_MAIN_API_KEY", "TUNNEL_NAME"} & set(invocation["variables"])
    app.stop_engine()
    assert not is_process_alive(invocation["pid"])


def test_tunnel_reports_disconnect_and_keeps_url_after_reconnect(app, store, cloudflared):
    app.start_engine()
    initial_status = wait_for_ingress_status(store, Reachability.REACHABLE)
    cloudflared.send_signal(signal.SIGUSR1)
    assert "lost its connection" in wait_for_ingress_status(store, Reachability.UNREACHABLE).error_message
    cloudflared.send_signal(signal.SIGUSR2)
    wait_for_ingress_status(store, Reachability.REACHABLE)
    request_recheck(store)
    assert wait_for_ingress_status(store, Reachability.REACHABLE).url == initial_status.url
    [invocation] = cloudflared.invocations

    set_ingress_mode(store, IngressMode.POLLING)
    wait_until(lambda: not is_process_alive(invocation["pid"]))


def test_tunnel_is_restarted_when_unreachable_past_timeout(app, store, cloudflared, monkeypatch):
    app.start_engine()
    wait_for_ingress_status(store, Reachability.REACHABLE)
    cloudflared.send_signal(signal.SIGHUP)
    request_recheck(store)
    assert "HTTP 530" in wait_for_ingress_status(store, Reachability.UNREACHABLE).error_message
    with monkeypatch.context() as timeout_patch:
        timeout_patch.setattr(tunnel_supervisor, "UNHEALTHY_TIMEOUT_SECONDS", 0.1)
        request_recheck(store)
        wait_until(lambda: not is_process_alive(cloudflared.invocations[0]["pid"]))
    wait_for_ingress_status(store, Reachability.REACHABLE)


def test_tunnel_reports_fatal_error_and_retries(app, store, cloudflared):
    (cloudflared.state_directory / "offline").touch()
    app.start_engine()
    status = wait_for_ingress_status(store, Reachability.UNREACHABLE)
    assert status.error_message.startswith("cloudflared error: failed to request quick Tunnel")
    assert status.url == ""
    (cloudflared.state_directory / "offline").unlink()
    wait_for_ingress_status(store, Reachability.REACHABLE)


def test_tunnel_is_not_started_when_port_is_in_use(store, cloudflared):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        engine_process = processes.spawn_process(
            store.data_directory, "serve", "--child", "--port", str(occupied_socket.getsockname()[1])
        )
        try:
            assert "is in use" in wait_for_ingress_status(store, Reachability.UNREACHABLE).error_message
            assert not (store.data_directory.path / "cloudflared.yml").exists()
        finally:
            processes.stop_process(engine_process)
    assert cloudflared.invocations == []


def test_tunnel_exits_when_engine_is_killed(app, cloudflared):
    app.start_engine_process()
    [invocation] = wait_until(lambda: cloudflared.invocations)
    app.kill_engine()
    wait_until(lambda: not is_process_alive(invocation["pid"]) and not is_process_alive(invocation["parent"]))


@pytest.mark.skipif(sys.platform != "linux", reason="PR_SET_PDEATHSIG is Linux-only.")
def test_cloudflared_exits_when_tunnel_process_is_killed(app, store, cloudflared):
    app.start_engine()
    wait_for_ingress_status(store, Reachability.REACHABLE)
    [invocation] = cloudflared.invocations
    os.kill(invocation["parent"], signal.SIGKILL)
    wait_until(lambda: not is_process_alive(invocation["pid"]))
