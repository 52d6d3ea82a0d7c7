import json
import sys
import time

import pytest

from crawlmon.export import OutputExistsError
from crawlmon.model import CrawlmonError
from crawlmon.model.action import DeliveryResult
from crawlmon.services import actions
from crawlmon.services.alerts.channels import add_channel
from crawlmon.services.backup import create_backup
from crawlmon.services.context import create_context
from crawlmon.services.sites import remove_site
from crawlmon.store import Store
from crawlmon.store.actions import MAX_LOGGED_ATTEMPTS
from crawlmon.system.data_directory import DataDirectory
from tests.support.automation import WebhookReceiver, build_python_command, run_action_once
from tests.support.processes import is_process_alive
from tests.support.recorded_site import RecordedSite
from tests.support.wait import wait_until

PAGES = {name: f"The page about {name} has its own text." for name in ("apples", "pears", "plums")}
# Applies the delta to index.json, and then fails if the file `fail` exists.
INDEXER_SOURCE = """
import json, os, pathlib, sys
read_rows = lambda name: map(json.loads, open(os.environ[name], encoding="utf-8"))
path = pathlib.Path("index.json")
index = json.loads(path.read_text()) if path.exists() else {}
for row in read_rows("CRAWLMON_REMOVED_PATH"):
    index.pop(row["id"], None)
index |= {row["id"]: row["markdown"] for row in read_rows("CRAWLMON_CHANGED_PATH")}
path.write_text(json.dumps(index))
print(open(os.environ["CRAWLMON_SUMMARY_PATH"]).read())
sys.exit(os.path.exists("fail"))
"""


@pytest.fixture
def site(store):
    with RecordedSite(store) as recorded_site:
        recorded_site.record_run(PAGES)
        yield recorded_site


@pytest.fixture
def add_command(store, site, tmp_path):
    def add_python_command(source, **options):
        command = build_python_command(source)
        return actions.add_command_action(store, site.id, command, working_directory=str(tmp_path), **options)

    return add_python_command


def read_indexed_texts(directory):
    return set(json.loads((directory / "index.json").read_text()).values())


def get_status_label(store, action):
    site = store.sites.require_by_id(action.site_id)
    return actions.get_action_status(store, store.actions.get_by_id(action.id), site, time.time()).label


def test_export_directory_equals_snapshot(store, site, tmp_path):
    action = actions.add_export_action(store, site.id, str(tmp_path / "pages"), "markdown")
    run_action_once(store, action)
    assert run_action_once(store, action) is None
    site.record_run({"apples": "A new text.", "pears": 404, "plums": 503, "figs": "Figs.", "dates": "Dates."})
    run_action_once(store, action)
    texts = {path.read_text().splitlines()[-1] for path in (tmp_path / "pages").rglob("*.md")}
    assert texts == {"A new text.", PAGES["plums"], "Figs.", "Dates."}


def test_restored_backup_reverts_later_delivery(store, site, add_command, tmp_path):
    action = add_command(INDEXER_SOURCE)
    run_action_once(store, action)
    (tmp_path / "restored").mkdir()
    create_backup(store, tmp_path / "restored" / "store.db")
    site.record_run(PAGES | {"apples": "An edit that the backup lacks."})
    run_action_once(store, action)
    with Store(DataDirectory(tmp_path / "restored")) as site.store:
        site.record_run(PAGES)
        run_action_once(site.store, action)
    assert read_indexed_texts(tmp_path) == set(PAGES.values())


def test_export_fails_instead_of_deleting_user_files(store, site, tmp_path):
    action = actions.add_export_action(store, site.id, str(tmp_path / "pages"), "markdown")
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/notes.txt").write_text("Notes")
    assert "notes.txt" in run_action_once(store, action).error_message
    assert (tmp_path / "pages/notes.txt").exists()


def test_command_receives_one_delta_after_several_failures(store, site, add_command, tmp_path):
    action = add_command(INDEXER_SOURCE)
    run_action_once(store, action)
    (tmp_path / "fail").touch()
    site.record_run(PAGES | {"apples": "A temporary text.", "figs": "A temporary page."})
    assert run_action_once(store, action).error_message == "The command exited with code 1."
    assert run_action_once(store, action) is None
    site.record_run(PAGES | {"figs": 404, "pears": 404})
    site.record_run({"apples": PAGES["apples"], "plums": PAGES["plums"], "dates": "Dates."})
    (tmp_path / "fail").unlink()
    summary = json.loads(run_action_once(store, action).output)
    assert read_indexed_texts(tmp_path) == {PAGES["apples"], PAGES["plums"], "Dates."}
    keys = ("previous_revision", "revision", "changed_count", "removed_count")
    assert [summary[key] for key in keys] == [1, 4, 2, 2]
    assert get_status_label(store, action) == "Up to date"


def test_removal_reaches_command_after_failed_first_delivery(store, site, add_command, tmp_path):
    action = add_command(INDEXER_SOURCE)
    (tmp_path / "fail").touch()
    run_action_once(store, action)
    site.record_run(PAGES | {"pears": 404})
    run_action_once(store, action)
    assert read_indexed_texts(tmp_path) == {PAGES["apples"], PAGES["plums"]}


def test_action_is_due_after_accepted_run_only(store, site, add_command):
    action = add_command("import os; print(os.environ['CRAWLMON_CHANGED_COUNT'], end='')")
    assert run_action_once(store, action).output == "3"
    site.record_run(dict.fromkeys(PAGES, 503))
    assert run_action_once(store, action) is None
    site.record_run(PAGES)
    assert run_action_once(store, action).output == "0"
    assert run_action_once(store, action, force=True, reset=True).output == "3"


def test_timeout_fails_attempt(store, add_command):
    action = add_command("import time; time.sleep(99)", timeout_seconds=1)
    assert "time" in run_action_once(store, action).error_message
    assert get_status_label(store, action) == "Failed"


def test_backoff_doubles_up_to_one_hour_and_log_is_bounded(store, add_command):
    action = add_command("")
    delays = []
    for _ in range(MAX_LOGGED_ATTEMPTS + 2):
        _, attempt = actions.begin_attempt(store, action.id, force=True, reset=False)
        actions.finish_attempt(store, attempt, DeliveryResult(error_message="Failed."))
        delays.append(round(store.actions.get_by_id(action.id).next_attempt_at - attempt.finished_at))
    assert (delays[:3], delays[-1]) == ([30, 60, 120], 3600)
    assert len(store.actions.list_attempts(action.id)) == MAX_LOGGED_ATTEMPTS


def test_engine_retries_action_and_sends_alerts(app, store, site, add_command, tmp_path, monkeypatch):
    with WebhookReceiver() as receiver:
        monkeypatch.setenv("CRAWLMON_ALERT_TEAM_URL", receiver.apprise_url)
        monkeypatch.setattr(actions, "_INITIAL_RETRY_DELAY_SECONDS", 0.5)
        add_channel(create_context(store), "team", "", includes_changes=True)
        (tmp_path / "fail").touch()
        action = add_command(INDEXER_SOURCE)
        app.start_engine()
        wait_until(lambda: receiver.titles)
        (tmp_path / "fail").unlink()
        wait_until(lambda: len(receiver.titles) == 2)
        site.record_run(PAGES | {"pears": "A new text."})
        wait_until(lambda: len(receiver.titles) == 3)
        wait_until(lambda: store.actions.get_by_id(action.id).delivered_revision == 2)
    assert receiver.titles == [
        "Action 1 of docs failed",
        "Cleared: Action 1 of docs failed",
        "docs: 1 changed",
    ]
    assert "A new text." in read_indexed_texts(tmp_path)


def test_killed_engine_stops_command_and_repeats_it_after_restart(app, store, add_command, tmp_path):
    action = add_command(
        "import os, pathlib, time; path = pathlib.Path('pid')\n"
        "if not path.exists(): path.write_text(str(os.getpid())); time.sleep(99)"
    )
    app.start_engine_process()
    process_id = int(wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    assert get_status_label(store, action) == "Running"
    app.kill_engine()
    wait_until(lambda: not is_process_alive(process_id))
    assert get_status_label(store, action) == "Pending"
    app.start_engine()
    wait_until(lambda: get_status_label(store, action) == "Up to date")
    assert [line.split()[1] for line in actions.format_action_log(store, action, time.time())] == [
        "Succeeded",
        "Interrupted",
    ]


def test_site_removal_deletes_actions_and_logs(store, site, add_command):
    action = add_command("")
    actions.begin_attempt(store, action.id, force=True, reset=False)
    remove_site(create_context(store), site.id)
    assert store.actions.list_all() == store.actions.list_attempts(action.id) == []


def test_export_action_rejects_unsafe_outputs(store, site, tmp_path):
    (tmp_path / "existing.jsonl").touch()
    with pytest.raises(OutputExistsError):
        actions.add_export_action(store, site.id, str(tmp_path / "existing.jsonl"))
    (tmp_path / "pages").mkdir()
    actions.add_export_action(store, site.id, str(tmp_path / "pages"), "markdown")
    for output, expected_message in (
        ("-", "stream"),
        (tmp_path / "pages/all.jsonl", "already exports"),
        (tmp_path / "missing/all.jsonl", "does not exist"),
        (store.data_directory.store_path, "own store"),
    ):
        with pytest.raises(CrawlmonError, match=expected_message):
            actions.add_export_action(store, site.id, str(output))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [([], "empty"), (["python sync.py"], "no shell"), ([sys.executable, "a\0"], "null character")],
)
def test_command_action_rejects_invalid_arguments(store, site, arguments, expected_message):
    with pytest.raises(CrawlmonError, match=expected_message):
        actions.add_command_action(store, site.id, arguments)
