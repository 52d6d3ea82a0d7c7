"""Tests of the real ngrok SDK against a fake ngrok service."""

import asyncio

from crawlmon.ipc.supervisor import EngineSupervisor
from crawlmon.model import IngressMode, PageOrigin, Reachability, Settings
from crawlmon.services.context import AppContext
from crawlmon.services.ingress import configure_ingress
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite, SimulatedWebhook
from crawlmon.system.secret_store import SecretStore
from tests.support.file_search import list_files_containing
from tests.support.keyring import run_secret_service
from tests.support.tunnels import set_ingress_mode, wait_for_ingress_status
from tests.support.wait import wait_until


def test_tunnel_forwards_deliveries_and_reconnects_after_disconnect(app, store, ngrok, monkeypatch):
    monkeypatch.setenv("NGROK_AUTHTOKEN", ngrok.token)
    provider = app.add_source(FirecrawlSimulator(), api_key="")
    set_ingress_mode(store, IngressMode.NGROK, ngrok_domain="https://Mine.ngrok.invalid/")
    app.start_engine()
    assert wait_for_ingress_status(store, Reachability.REACHABLE).url == ngrok.public_url
    job = provider.start_job(SimulatedSite(5), SimulatedWebhook(f"{ngrok.public_url}/hooks/main"))
    app.wait_for_crawl(job, lambda crawl: crawl.page_counts_by_origin.get(PageOrigin.WEBHOOK) == 5)

    ngrok.abort_connection()
    assert (
        wait_for_ingress_status(store, Reachability.UNREACHABLE).error_message == "ngrok lost its connection."
    )
    wait_for_ingress_status(store, Reachability.REACHABLE)
    assert ngrok.domains == ["mine.ngrok.invalid"] * 2

    set_ingress_mode(store, IngressMode.POLLING)
    wait_until(lambda: ngrok.agent_connection is None)


def test_session_token_connects_and_is_never_written_to_disk(store, ngrok):
    store.key_values.update(Settings, port=0)
    secret_store = SecretStore(store.data_directory)
    supervisor = EngineSupervisor(store.data_directory, secret_store)

    def set_token(token):
        asyncio.run(
            configure_ingress(
                AppContext(store, secret_store), IngressMode.NGROK, ngrok_token=token, session_only=True
            )
        )

    set_token("2abcDEF_wrong")
    supervisor.start_if_due()
    try:
        rejected_status = wait_for_ingress_status(
            store, Reachability.UNREACHABLE, lambda status: "ERR_NGROK_107" in status.error_message
        )
        assert "Your authtoken: •••" in rejected_status.error_message
        set_token(f"ngrok config add-authtoken {ngrok.token}\n")
        wait_for_ingress_status(store, Reachability.REACHABLE)
        supervisor.process.kill()
        wait_until(lambda: ngrok.agent_connection is None)
    finally:
        supervisor.stop()
    assert list_files_containing(store.data_directory.path, "2abcDEF") == []


def test_keyring_token_connects_until_deleted(app, ngrok, tmp_path, monkeypatch):
    with run_secret_service(tmp_path / "session", monkeypatch) as keyring:
        app.start_engine_process()
        result = app.run_command_in_subprocess("way-in ngrok", input=f"{ngrok.token}\n")
        assert f"Reachable at {ngrok.public_url}" in result.stdout
        assert [ngrok.token.encode() in item.get_secret() for item in keyring.get_all_items()] == [True]
        app.run_command_in_subprocess("way-in forget-token")
        assert list(keyring.get_all_items()) == []
        wait_until(lambda: ngrok.agent_connection is None)
