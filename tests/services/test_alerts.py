import asyncio
import time
from contextlib import ExitStack

import pytest

from crawlmon.model import CrawlmonError, JobStatus, PollErrorCode, ProgressUpdate
from crawlmon.model.action import DeliveryResult
from crawlmon.model.alert import MAX_OUTBOX_MESSAGES
from crawlmon.model.audit import LinkCheck, LinkStatus
from crawlmon.services import actions
from crawlmon.services.alerts.broken_links import queue_broken_link_alerts
from crawlmon.services.alerts.change_summary import queue_change_summaries
from crawlmon.services.alerts.channels import add_channel, edit_channel
from crawlmon.services.alerts.delivery import deliver_alerts, has_unsummarized_changes
from crawlmon.services.alerts.incidents import queue_incident_alerts
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import discard_run
from crawlmon.services.verdicts import assess_crawls
from crawlmon.store import Store
from crawlmon.workers.automation import run_change_summaries
from tests.support.automation import WebhookReceiver, build_python_command
from tests.support.crawls import SOURCE, add_pages, add_reconciled_crawl, build_document
from tests.support.recorded_site import RecordedSite

PAGES = {name: f"The page about {name} has its own text." for name in ("apples", "pears", "plums")}


@pytest.fixture
def create_site(store):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(RecordedSite(store, **settings))


@pytest.fixture
def receiver(store, monkeypatch):
    with WebhookReceiver() as server:
        monkeypatch.setenv("CRAWLMON_ALERT_TEAM_URL", f"{server.apprise_url}")
        add_channel(create_context(store), "team", "", includes_changes=True)
        yield server


@pytest.fixture
def send_alerts(data_directory, receiver):
    """A function that sends the due alerts with no state but the store's, and returns their titles."""

    def send_due_alerts(elapsed_seconds=0):
        now = time.time() + elapsed_seconds
        previous_count = len(receiver.payloads)
        with Store(data_directory) as store:
            queue_incident_alerts(store, now)
            queue_change_summaries(store, now)
            deliver_alerts(create_context(store), now)
        return receiver.titles[previous_count:]

    return send_due_alerts


def add_finished_crawl(store, job_id, text, host="a.test", **progress):
    documents = [build_document(f"https://{host}/", text)]
    crawl = add_reconciled_crawl(store, job_id, documents, start_url=f"https://{host}/", **progress)
    assess_crawls(store, [crawl])


def update_poll_state(store, crawl, **fields):
    with store.write() as transaction:
        for name, value in fields.items():
            setattr(transaction.find_crawl(crawl.id).poll_state, name, value)


def test_unusable_crawls_of_one_site_are_one_incident(store, send_alerts):
    add_finished_crawl(store, "1", "Loading...")
    assert send_alerts() == ["a.test finished with an unusable result"]
    add_finished_crawl(store, "2", "Loading...")
    add_finished_crawl(store, "other", "Real text.", host="b.test")
    assert send_alerts() == []
    add_finished_crawl(store, "3", "Real text.")
    assert send_alerts() == ["Cleared: a.test finished with an unusable result"]
    add_finished_crawl(store, "4", "Real text.", status=JobStatus.FAILED)
    assert send_alerts() == ["a.test failed"]


def test_cancelled_crawl_causes_no_alert(store, send_alerts):
    add_finished_crawl(store, "1", "Loading...", status=JobStatus.CANCELLED)
    assert send_alerts() == []


def test_new_channel_is_not_notified_of_earlier_crawls(store, request):
    add_finished_crawl(store, "1", "Loading...")
    assert request.getfixturevalue("send_alerts")() == []


def test_stall_requires_confirmation_by_poll(store, send_alerts):
    crawl = add_pages(store, "job", [build_document("https://a.test/")])
    assert send_alerts(3600) == []
    update_poll_state(store, crawl, last_poll_at=time.time() + 3600)
    assert send_alerts(3600) == ["a.test has stalled"]
    assert send_alerts(7200) == []
    add_pages(store, "job", [build_document("https://a.test/2")])
    assert send_alerts() == ["Cleared: a.test has stalled"]


def test_rejected_key_is_one_incident_per_source(store, send_alerts):
    store.sources.add(SOURCE)
    crawls = [add_pages(store, job_id, []) for job_id in "ab"]
    for crawl in crawls:
        update_poll_state(store, crawl, error_code=PollErrorCode.INVALID_API_KEY, next_poll_at=None)
    assert send_alerts() == ["The API key of main was rejected"]
    for crawl in crawls:
        update_poll_state(store, crawl, error_code=None, next_poll_at=0)
    assert send_alerts() == ["Cleared: The API key of main was rejected"]


def test_expiry_alert_precedes_expiry_and_does_not_clear_after_it(store, send_alerts):
    progress = ProgressUpdate(status=JobStatus.COMPLETED, reported_page_count=5)
    crawl = add_pages(store, "job", [build_document("https://a.test/")], updates=[progress])
    update_poll_state(store, crawl, error_code=PollErrorCode.PROVIDER_DOWN, consecutive_failures=9)
    assert send_alerts() == ["a.test cannot be downloaded"]
    (title,) = send_alerts(19 * 3600)
    assert title.startswith("Missing pages of a.test expire at")
    assert send_alerts(25 * 3600) == []


def test_quarantine_clears_only_with_accepted_run(store, send_alerts, create_site):
    site = create_site()
    site.record_run(PAGES)
    site.record_run(dict.fromkeys(PAGES, 503))
    assert send_alerts() == ["A run of docs is quarantined"]
    discard_run(store, site.id)
    assert send_alerts() == []
    site.record_run(dict.fromkeys(PAGES, 503))
    assert send_alerts() == []
    site.record_run(PAGES)
    assert send_alerts() == ["Cleared: A run of docs is quarantined"]


def test_action_alert_omits_arguments_and_output(store, send_alerts, receiver, create_site):
    site = create_site()
    site.record_run(PAGES)
    action = actions.add_command_action(store, site.id, build_python_command("", "--password=private"))
    failure = DeliveryResult(error_message="Exit code 1.", output="private")
    for result, expected_titles in (
        (failure, ["Action 1 of docs failed"]),
        (failure, []),
        (DeliveryResult(revision=1), ["Cleared: Action 1 of docs failed"]),
    ):
        _, attempt = actions.begin_attempt(store, action.id, force=True, reset=False)
        actions.finish_attempt(store, attempt, result)
        assert send_alerts() == expected_titles
    assert "private" not in repr(receiver.payloads)


def test_failed_delivery_is_retried_in_order_after_backoff(store, send_alerts, receiver):
    receiver.status = 500
    add_finished_crawl(store, "1", "Loading...")
    send_alerts()
    add_finished_crawl(store, "2", "Real text.")
    send_alerts(31)
    assert "500" in store.alert_channels.get_by_name("team").error_message
    receiver.status = 200
    assert send_alerts(80) == []
    assert [title.split()[0] for title in send_alerts(600)] == ["a.test", "Cleared:"]
    assert receiver.payloads[0]["message"].startswith("Delayed since")
    assert send_alerts(9999) == []


def test_failing_channel_does_not_block_others(store, send_alerts, monkeypatch, receiver):
    monkeypatch.setenv("CRAWLMON_ALERT_OTHER_URL", receiver.apprise_url)
    add_channel(create_context(store), "other", "")
    monkeypatch.delenv("CRAWLMON_ALERT_OTHER_URL")
    add_finished_crawl(store, "1", "Loading...")
    assert len(send_alerts()) == 1
    assert "CRAWLMON_ALERT_OTHER_URL" in store.alert_channels.get_by_name("other").error_message


def test_burst_is_sent_as_one_digest(store, send_alerts, receiver):
    crawl_count = MAX_OUTBOX_MESSAGES + 10
    with store.write():
        for index in range(crawl_count):
            crawl = add_pages(store, f"job-{index}", [])
            update_poll_state(store, crawl, error_code=PollErrorCode.NOT_FOUND, next_poll_at=None)
    assert send_alerts() == [f"{crawl_count} alerts"]
    assert "And 190 earlier alerts." in receiver.payloads[0]["message"]
    assert send_alerts() == []


def test_change_summary_counts_significant_changes_and_shows_diff(store, send_alerts, receiver, create_site):
    site = create_site(ignore_patterns=(r"\d+ visitors",))
    prefix = "A long sentence about the plan. " * 9

    def build_pages(price, visitor_count, date):
        return PAGES | {
            "pricing": f"{prefix}It costs ${price}.",
            "counter": f"Welcome. {visitor_count} visitors today.",
            "dated": f"The manual.\n\nLast updated {date}T10:00:00Z",
        }

    site.record_run(build_pages(10, 1, "2026-01-01"))
    site.record_run(build_pages(10, 2, "2026-01-02"))
    assert send_alerts() == []
    site.record_run(build_pages(12, 3, "2026-01-03"))
    site.record_run(build_pages(12, 3, "2026-01-03") | {"pears": 404, "new": "A new page."})
    assert send_alerts() == ["docs: 1 changed", "docs: 1 added, 1 removed"]
    url_line, removed_line, added_line, *_, last_line = receiver.payloads[0]["message"].splitlines()
    assert (url_line, removed_line[-4:], added_line[-4:]) == (f"{site.url}/pricing", "$10.", "$12.")
    assert last_line == "Not counted: 2 pages with minor or ignored changes."
    assert f"Removed:\n{site.url}/pears" in receiver.payloads[1]["message"]
    assert send_alerts() == []


def test_change_summary_has_only_counts_when_ignore_pattern_times_out(
    store, send_alerts, receiver, create_site
):
    site = create_site(ignore_patterns=(r"(\w+\s?)+!",))
    site.record_run(PAGES)
    site.record_run(PAGES | {"pears": "Text with many words " * 9})
    asyncio.run(run_change_summaries(store.data_directory, timeout_seconds=1.5))
    assert send_alerts() == ["docs: 1 changed"]
    assert "could not be compared" in receiver.payloads[0]["message"]


def test_edit_channel_enables_only_later_changes(store, receiver, create_site):
    context, site = create_context(store), create_site()
    edit_channel(context, "team", includes_changes=False)
    site.record_run(PAGES)
    site.record_run(PAGES | {"pears": "A new text."})
    edit_channel(context, "team", includes_changes=True)
    assert not has_unsummarized_changes(store)
    site.record_run(PAGES)
    edit_channel(context, "team", includes_changes=True)
    assert has_unsummarized_changes(store)
    with pytest.raises(CrawlmonError, match="CRAWLMON_ALERT_TEAM_URL overrides"):
        edit_channel(context, "team", receiver.apprise_url)


def test_broken_link_alert_reports_each_new_link_once(store, send_alerts, receiver, create_site):
    site = create_site()

    def record_run(*broken_names):
        links = " ".join(f"[Link](/{name})" for name in broken_names)
        site.record_run(PAGES | {"apples": f"{PAGES['apples']} {links}"} | dict.fromkeys(broken_names, 404))

    record_run("old")
    edit_channel(create_context(store), "team", includes_changes=False, includes_broken_links=True)
    assert not has_unsummarized_changes(store)
    record_run("old", "new")
    record_run("old", "new")  # The link is not new in the last run, but no alert has reported it.
    assert has_unsummarized_changes(store)
    asyncio.run(run_change_summaries(store.data_directory))
    assert send_alerts() == ["docs: 1 new broken link"]
    assert receiver.payloads[0]["message"].splitlines()[:3] == [
        f"{site.url}/new",
        "404 Not Found, linked from 1 page, such as",
        f"{site.url}/apples",
    ]
    record_run("old", "new")
    queue_broken_link_alerts(store, time.time())
    assert (send_alerts(), has_unsummarized_changes(store)) == ([], False)


def test_broken_link_alert_omits_links_that_only_the_later_run_checked(store, send_alerts, create_site):
    site = create_site()
    edit_channel(create_context(store), "team", includes_changes=False, includes_broken_links=True)
    site.record_run(PAGES | {"apples": f"{PAGES['apples']} [Old](/old.zip)"})
    queue_broken_link_alerts(store, time.time())
    site.record_run(PAGES | {"apples": f"{PAGES['apples']} [Old](/old.zip) [Added](/added.zip)"})
    checks = [LinkCheck(f"{site.url}/{name}.zip", LinkStatus.BROKEN, 404) for name in ("old", "added")]
    store.link_checks.save_checks(max(crawl.id for crawl in store.crawls.list_all()), checks)
    queue_broken_link_alerts(store, time.time())
    assert send_alerts() == ["docs: 1 new broken link"]
