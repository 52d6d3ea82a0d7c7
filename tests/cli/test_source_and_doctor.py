import socket
import subprocess
import sys

import pytest

from crawlmon.cli import COMMAND_PATHS
from crawlmon.model import Settings
from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    SichtaSimulator,
    SilaSimulator,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)


@pytest.mark.parametrize(
    "create_simulator",
    [
        FirecrawlSimulator,
        lambda: FirecrawlSimulator("self-hosted"),
        WayfernSimulator,
        TazpalSimulator,
        SilaSimulator,
        SichtaSimulator,
    ],
)
def test_source_test_passes_and_starts_no_job_for_valid_source(app, create_simulator):
    provider = app.add_source(create_simulator())
    assert app.run_command("source test main").exit_code == 0
    assert provider.jobs == {}


@pytest.mark.parametrize(
    ("create_simulator", "secrets", "expected_error"),
    [
        (FirecrawlSimulator, {"api_key": "fc-wrong"}, "The API key was rejected"),
        (WayfernSimulator, {"api_key": "wrong"}, "The API key was rejected"),
        (lambda: FirecrawlSimulator(faults=FaultConfig(api_fault="html")), {}, "could not be parsed"),
        (
            lambda: TazpalSimulator(faults=FaultConfig(api_outage_status=404)),
            {},
            "does not look like Tazpal's API",
        ),
        (SilaSimulator, {"signing_secret": ""}, "no signing secret"),
    ],
)
def test_source_test_reports_cause_for_misconfigured_source(app, create_simulator, secrets, expected_error):
    app.add_source(create_simulator(), **secrets)
    result = app.run_command("source test main")
    assert result.exit_code == 1
    assert expected_error in result.stderr


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [
        ("' Main '", "already a source"),
        ("'my source'", "not a valid source name"),
        ("my_site", "too similar to 'my-site'"),
    ],
)
def test_source_add_rejects_invalid_or_conflicting_name(app, name, expected_error):
    for existing_name in ("main", "my-site"):
        app.run_command(f"source add {existing_name} --provider sichta")
    result = app.run_command(f"source add {name} --provider sichta")
    assert result.exit_code == 1
    assert expected_error in result.stderr
    assert len(app.run_json_command("source list")) == 2


def test_source_webhook_warns_about_loopback_url_for_hosted_provider(app):
    app.run_command("source add main --provider wayfern")
    assert "cannot reach this computer" in app.run_command("source webhook main").stderr


def get_check_levels(app):
    return {result["subject"]: result["verdict"] for result in app.run_json_command("doctor")}


def test_doctor_passes_valid_configuration(app):
    app.add_source(FirecrawlSimulator())
    app.start_engine()
    assert get_check_levels(app).items() >= {"Store": "ok", "Receiver": "ok", "Source main": "ok"}.items()
    assert app.run_command("doctor").exit_code == 0


def test_doctor_reports_occupied_port_and_invalid_api_key(app):
    app.add_source(FirecrawlSimulator(), api_key="fc-wrong")
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        app.store.key_values.put(Settings(port=occupied_socket.getsockname()[1]))
        assert get_check_levels(app).items() >= {"Receiver": "problem", "Source main": "problem"}.items()
        assert app.run_command("doctor").exit_code == 1


def test_doctor_reports_corrupted_database_without_modifying_it(app):
    job = app.add_source(FirecrawlSimulator()).start_job(SimulatedSite(100))
    job.wait()
    app.attach_and_sync_job(job)
    app.store.close()
    corrupted_bytes = bytearray(app.store.data_directory.store_path.read_bytes())
    corrupted_bytes[-100_000:-50_000] = bytes(50_000)
    app.store.data_directory.store_path.write_bytes(corrupted_bytes)
    assert get_check_levels(app) == {"Store": "problem"}
    assert app.store.data_directory.store_path.read_bytes() == corrupted_bytes


def test_non_gui_commands_do_not_import_qt():
    commands = [name for name in COMMAND_PATHS if name != "demo"]
    script = (
        "import sys; from crawlmon.cli import main; import crawlmon.engine.engine\n"
        f"assert all(main.get_command(None, name) for name in {commands})\n"
        "print([name for name in sys.modules if name.startswith(('PySide6', 'qasync'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
