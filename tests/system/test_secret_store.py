"""Tests that secrets are stored only in a real keyring or in environment variables."""

import json
import os
import sys
from compression import zstd
from pathlib import Path

import pytest

from crawlmon.export import EXPORTERS
from crawlmon.model import EngineStatus
from crawlmon.simulator import (
    FirecrawlSimulator,
    SimulatedPage,
    SimulatedSite,
    SimulatedWebhook,
    TazpalSimulator,
    build_firecrawl_delivery,
)
from crawlmon.store.database import fetch_rows
from crawlmon.system.secret_store import SecretStore
from tests.support.file_search import list_files_containing
from tests.support.keyring import unlock_collection
from tests.support.wait import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses the Secret Service")
PAGE = SimulatedPage("https://a.example/", markdown="Text")


@pytest.fixture
def provider(app, keyring):
    with FirecrawlSimulator(site=SimulatedSite(20, failed_ratio=0.1)) as simulator:
        assert (
            app.run_command(f"source add main --provider Firecrawl --api-url {simulator.api_url}").exit_code
            == 0
        )
        assert (
            app.run_command(
                "source secret main api-key", input=f' "Bearer {simulator.api_key}"\r\n'
            ).exit_code
            == 0
        )
        yield simulator


def test_keyring_secrets_reach_engine_and_are_deleted_with_source(app, keyring, provider):
    (item,) = keyring.get_all_items()
    assert json.loads(item.get_secret())["api_key"] == provider.api_key
    assert "Connected" in app.run_command("source test main").stdout
    app.start_engine_process()
    webhook = json.loads(app.run_command("source webhook main").stdout)["webhook"]
    job = provider.start_job(SimulatedSite(5), SimulatedWebhook(webhook["url"], headers=webhook["headers"]))
    job.wait()
    assert app.wait_until_reconciled(job).page_count == 5
    assert set(app.get_delivery_statuses()) == {"accepted"}

    assert app.run_command("source remove main").exit_code == 0
    assert list(keyring.get_all_items()) == []
    assert len(app.run_json_command("crawls")) == 1
    wait_until(lambda: app.post_delivery(build_firecrawl_delivery("", "job")) == 404)


def test_replaced_secret_is_rejected_unless_grace_period_is_set(app, provider):
    app.start_engine()

    def list_accepted_secrets():
        secrets = ("first", "second", "third")
        return [
            secret
            for secret in secrets
            if app.post_delivery(build_firecrawl_delivery(secret, "job", PAGE)) == 200
        ]

    app.run_command("source secret main signing-secret", input="first")
    app.run_command("source secret main signing-secret --keep-old 5", input="second")
    assert list_accepted_secrets() == ["first", "second"]
    app.run_command("source secret main signing-secret", input="third")
    assert app.post_delivery(build_firecrawl_delivery("third", "job", PAGE)) == 200
    assert list_accepted_secrets() == ["third"]


def test_delivery_is_recovered_when_keyring_starts_after_engine(app, provider, monkeypatch, tmp_path):
    app.run_command("source secret main signing-secret", input="the-secret")
    bus_address = os.environ["DBUS_SESSION_BUS_ADDRESS"]
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    monkeypatch.setattr("crawlmon.engine.source_registry._KEYRING_CHECK_INTERVAL_SECONDS", 0.05)
    app.start_engine()
    assert app.post_delivery(build_firecrawl_delivery("the-secret", "job", PAGE)) == 503
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus_address)
    app.wait_for_crawl("job", lambda crawl: crawl.page_count == 1)


def test_locked_keyring_returns_503_and_delivery_is_recovered_after_unlock(app, keyring, provider):
    app.run_command("source secret main signing-secret", input="the-secret")
    keyring.lock()
    app.start_engine_process()
    assert app.post_delivery(build_firecrawl_delivery("the-secret", "job", PAGE)) == 503
    assert "keyring" in wait_until(lambda: app.store.key_values.get(EngineStatus).keyring_error)

    unlock_collection(keyring)
    assert app.wait_for_crawl("job", lambda crawl: crawl.page_count).page_count == 1


def test_source_commands_name_environment_variables_without_keyring(app):
    add_result = app.run_command("source add my-site --provider sila")
    assert add_result.exit_code == 0
    assert "CRAWLMON_MY_SITE_SIGNING_SECRET  (not set)" in add_result.stderr
    secret_result = app.run_command("source secret my-site api-key", input="hunter2")
    assert secret_result.exit_code == 1
    assert "Set CRAWLMON_MY_SITE_API_KEY" in secret_result.stderr


def test_secret_store_ignores_non_recommended_backend(data_directory, monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    assert not SecretStore(data_directory).has_keyring()


def test_secrets_do_not_leak_to_files_output_or_process_arguments(app, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with TazpalSimulator(site=SimulatedSite(5)) as tazpal:
        outputs = [
            app.run_command(f"source add taz --provider tazpal --api-url {tazpal.api_url}").output,
            app.run_command("source secret taz api-key", input=tazpal.api_key).output,
        ]
        app.start_engine_process()
        for command_line in (
            "start main a.example --wait",
            "start taz a.example --wait",
            "source test taz --deliver",
        ):
            outputs.append(result := app.run_command(command_line))
            assert result.exit_code == 0
        secret_store = SecretStore(app.store.data_directory)
        token = secret_store.read("main").hook_token
        generated_secret = secret_store.read("taz").signing_secret
        outputs.append(
            app.run_command("source secret main signing-secret --keep-old 5", input=provider.signing_secret)
        )
        app.post_delivery(({"X-Hook-Token": token + "x", "Authorization": provider.api_key}, b"{}"))
        job_id = next(iter(provider.jobs))
        old_key = provider.api_key
        provider.api_key = "fc-rotated"
        command_lines = [f"export {job_id} --format {name} --output out-{name}" for name in EXPORTERS]
        command_lines += [
            "crawls",
            "crawls --json",
            "deliveries --json",
            "source list",
            "found",
            "doctor",
            "search the",
        ]
        outputs += [
            app.run_command(command_line)
            for command_line in [*command_lines, f"sync {job_id}", "backup copy.db", "source test main"]
        ]

    contents_by_location = {
        str(file): file.read_bytes()
        for file in tmp_path.rglob("*")
        if file.is_file() and "home" not in file.parts
    }
    contents_by_location["output"] = "".join(getattr(output, "output", output) for output in outputs).encode()
    contents_by_location["arguments"] = Path(f"/proc/{app.engine_process.pid}/cmdline").read_bytes()
    contents_by_location["packs"] = b"".join(
        zstd.decompress(data) for (data,) in fetch_rows(app.store.db, "SELECT data FROM packs")
    )
    app.stop_engine()
    secrets = [old_key, provider.signing_secret, tazpal.api_key, token, generated_secret]
    assert all(secrets)
    for secret in secrets:
        assert list_files_containing(app.store.data_directory.path, secret) == []
    assert len(contents_by_location) > 20
    assert [
        location
        for location, content in contents_by_location.items()
        for secret in secrets
        if secret.encode() in content
    ] == []
