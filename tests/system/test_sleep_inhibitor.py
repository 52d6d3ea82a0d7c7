import subprocess
import threading
from contextlib import suppress

import pytest

from crawlmon.model import Crawl, EngineStatus, JobStatus, PollErrorCode, PollState, Settings
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from crawlmon.system.sleep_inhibitor import should_prevent_sleep
from tests.support.wait import wait_until

jeepney = pytest.importorskip("jeepney.io.blocking")


@pytest.fixture
def session_manager_calls(monkeypatch, tmp_path):
    """The names of the methods called on a fake GNOME session manager on a private D-Bus."""
    from jeepney import HeaderFields, MessageType, message_bus, new_method_return

    command = [
        "dbus-daemon",
        "--session",
        "--nofork",
        "--print-address",
        f"--address=unix:dir={tmp_path.parent}",
    ]
    method_names = []

    def handle_calls():
        with suppress(OSError):
            while True:
                if (call := connection.receive()).header.message_type is MessageType.method_call:
                    method_names.append(call.header.fields[HeaderFields.member])
                    connection.send(new_method_return(call, "u", (7,)))

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bus:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus.stdout.readline().strip())
        with jeepney.open_dbus_connection() as connection:
            connection.send_and_get_reply(message_bus.RequestName("org.gnome.SessionManager"))
            (handler_thread := threading.Thread(target=handle_calls)).start()
            yield method_names
            bus.terminate()
            handler_thread.join()


def test_sleep_is_inhibited_while_crawl_runs_and_setting_is_enabled(session_manager_calls, app, store):
    def wait_for_inhibitor(is_active, call_count):
        wait_until(
            lambda: (
                store.key_values.get(EngineStatus).is_preventing_sleep is is_active
                and len(session_manager_calls) == call_count
            )
        )

    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    assert session_manager_calls == []
    job = provider.start_job(SimulatedSite(5), app.create_webhook(), pause_after=2)
    wait_for_inhibitor(True, 1)
    store.key_values.update(Settings, prevent_sleep=False)
    wait_for_inhibitor(False, 2)
    store.key_values.update(Settings, prevent_sleep=True)
    wait_for_inhibitor(True, 3)
    job.run_to_completion()
    wait_for_inhibitor(False, 4)
    assert session_manager_calls == ["Inhibit", "Uninhibit"] * 2


@pytest.mark.parametrize(
    ("crawl_fields", "expected"),
    [
        ({"last_activity_at": 3590}, True),
        ({"last_activity_at": 0}, False),
        ({"last_activity_at": 0, "status": JobStatus.COMPLETED}, True),
        (
            {
                "last_activity_at": 3590,
                "status": JobStatus.COMPLETED,
                "poll_state": PollState(error_code=PollErrorCode.MISSING_API_KEY),
            },
            False,
        ),
    ],
)
def test_should_prevent_sleep_requires_crawl_progress(crawl_fields, expected):
    crawl = Crawl(
        id=1, source="main", provider="firecrawl", job_id="a", first_seen_at=0, started_at=0, **crawl_fields
    )
    assert should_prevent_sleep(crawl, now=3600) is expected
