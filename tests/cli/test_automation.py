import json
import shlex

import pytest

from tests.support.automation import URL_TOKEN, WebhookReceiver, build_python_command
from tests.support.commands import run_command
from tests.support.file_search import list_files_containing
from tests.support.keyring import run_secret_service
from tests.support.recorded_site import RecordedSite
from tests.support.web_site import SiteResponse, WebSite, build_page


@pytest.fixture
def receiver():
    with WebhookReceiver() as server:
        yield server


def assert_url_is_not_stored(data_directory):
    assert data_directory.store_path.is_file()
    assert list_files_containing(data_directory.path, URL_TOKEN) == []


def test_alert_url_is_saved_in_keyring_only(receiver, data_directory, tmp_path, monkeypatch):
    with run_secret_service(tmp_path / "keyring", monkeypatch) as collection:
        assert run_command("alert add team --changes", input=f"{receiver.apprise_url}\n").exit_code == 0
        assert run_command("alert test team").exit_code == 0
        receiver.status = 500
        result = run_command("alert test")
        assert (result.exit_code, URL_TOKEN in result.output) == (1, False)
        (row,) = json.loads(run_command("alert list --json").stdout)
        assert (row["name"], row["service"], row["changes"]) == ("team", "JSON", True)
        with WebhookReceiver() as new_receiver:
            run_command("alert edit team --new-url --no-changes", input=f"{new_receiver.apprise_url}\n")
            assert run_command("alert test team").exit_code == 0
        assert new_receiver.titles == ["Test alert"]
        assert not json.loads(run_command("alert list --json").stdout)[0]["changes"]
        assert_url_is_not_stored(data_directory)
        run_command("alert remove team")
        assert list(collection.get_all_items()) == []
    assert receiver.titles == ["Test alert"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("team-chat", "CRAWLMON_ALERT_TEAM_CHAT_URL"),
        (f"team json://127.0.0.1/{URL_TOKEN}", "not accepted as an argument"),
        (f"json://127.0.0.1/{URL_TOKEN}", "must not be a URL"),
    ],
)
def test_alert_add_explains_how_to_pass_url(arguments, expected_message):
    result = run_command(f"alert add {arguments}")
    assert result.exit_code == 1
    assert expected_message in result.output
    assert URL_TOKEN not in result.output


def test_site_run_without_engine_runs_actions_and_sends_alerts(
    receiver, data_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("CRAWLMON_ALERT_TEAM_URL", receiver.apprise_url)
    output_path = tmp_path / "pages.jsonl"
    with WebSite() as web_site:
        web_site.routes["/"] = build_page(text="The first version of the home page.")
        run_command("alert add team")
        run_command(f"site add docs {web_site.url}/")
        run_command(f"site action add docs export --output {shlex.quote(str(output_path))}")
        assert "1 page exported" in run_command("site run docs --wait").stderr
        web_site.routes["/"] = SiteResponse("Unauthorized", status=401)
        assert run_command("site run docs --wait").exit_code == 1
        assert "(--header)" in run_command("sync docs").stdout
    assert "The first version" in output_path.read_text()
    assert receiver.titles == ["A run of docs is quarantined"]
    assert_url_is_not_stored(data_directory)


def test_command_action_failure_is_listed_and_logged(store):
    with RecordedSite(store) as site:
        site.record_run({"apples": "A page about apples."})
    command = shlex.join(build_python_command("raise SystemExit('No \\x1b[2Jconnection')"))
    assert run_command(f"site action add docs command --timeout 30 -- {command}").exit_code == 0
    result = run_command("site action run docs")
    assert result.exit_code == 1
    assert "No  [2Jconnection" in result.stderr
    (row,) = json.loads(run_command("site action list --json").stdout)
    assert (row["kind"], row["status"], row["timeout"], row["failures"]) == ("command", "failed", 30, 1)
    assert "exited with code 1" in run_command("site action log docs 1").stdout
    assert "has no action 2" in run_command("site action remove docs 2").output
    run_command("site action remove docs 1")
    assert json.loads(run_command("site action list docs --json").stdout) == []
