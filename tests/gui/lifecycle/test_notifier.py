import time

import pytest

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.gui.lifecycle.notifier import NOTIFICATION_COOLDOWN_SECONDS, Notifier
from crawlmon.model import Delivery, JobStatus, PollErrorCode, PollState, ProgressUpdate
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.gui_driver import update_crawl


class NotificationRecorder:
    def __init__(self, workspace, qtbot):
        self.notifications = []
        self._clock_offset_seconds = 0
        self._workspace = workspace
        self._qtbot = qtbot
        workspace.refresh()
        self._notifier = Notifier(workspace, lambda: time.time() + self._clock_offset_seconds)
        self._notifier.notification_ready.connect(
            lambda *notification: self.notifications.append(notification)
        )

    def advance_clock(self, seconds=0):
        self._clock_offset_seconds += seconds
        self._workspace.refresh()
        self._workspace.ticked.emit()

    def wait_for_notification(self, advance_seconds=0):
        self.advance_clock(advance_seconds)
        self._qtbot.waitUntil(lambda: bool(self.notifications), timeout=60_000)
        return self.notifications.pop(0)


@pytest.fixture
def create_recorder(workspace, qtbot):
    return lambda: NotificationRecorder(workspace, qtbot)


def add_assessed_crawl(store, *args, **options):
    return assess_crawl(store, add_reconciled_crawl(store, *args, **options).id)


def build_pages(*texts):
    return [build_document(f"https://example.com/{index}", text) for index, text in enumerate(texts)]


def test_finished_crawl_notification_includes_summary_and_changes(create_recorder, store):
    add_assessed_crawl(store, "old", build_pages("one", "two"), started_at=time.time() - 100)
    recorder = create_recorder()
    add_assessed_crawl(store, "new", build_pages("one", "changed", "added"))
    title, text = recorder.wait_for_notification()
    assert title == "example.com finished"
    assert text.startswith("3 pages downloaded, none missing. Since ")
    assert text.endswith(": 1 added, 1 changed.")


def test_ended_crawl_with_missing_pages_needs_attention(create_recorder, workspace, store):
    recorder = create_recorder()
    crawl = add_pages(
        store,
        "job",
        build_pages("one"),
        updates=[ProgressUpdate(status=JobStatus.COMPLETED, reported_page_count=3)],
    )
    assess_crawl(store, crawl.id)
    update_crawl(workspace, crawl, poll_state=PollState(error_code=PollErrorCode.EXPIRED, next_poll_at=None))
    title, text = recorder.wait_for_notification()
    assert title == "example.com ended and needs attention"
    assert "2 of Firecrawl's 3 are missing" in text


def test_stall_is_notified_once_and_later_failure_is_notified(create_recorder, store):
    crawl = add_pages(store, "job", build_pages("one"))
    recorder = create_recorder()
    with store.write(now=time.time() + 11 * 60) as transaction:
        transaction.find_crawl(crawl.id)
    assert recorder.wait_for_notification(advance_seconds=11 * 60)[0] == "example.com has stalled"
    recorder.advance_clock(20 * 60)
    add_assessed_crawl(store, "job", [], status=JobStatus.FAILED)
    assert (
        recorder.wait_for_notification(advance_seconds=NOTIFICATION_COOLDOWN_SECONDS)[0]
        == "example.com failed"
    )


def test_burst_of_rejections_and_completions_produces_two_notifications(create_recorder, store):
    recorder = create_recorder()
    store.rejected_deliveries.add("main", Delivery({}, b"{}", time.time()), "The signature does not match.")
    assert recorder.wait_for_notification() == (
        "Deliveries to main are being rejected",
        "The signature does not match.",
    )
    for index in range(20):
        store.rejected_deliveries.add(
            "main", Delivery({}, b"{}", time.time()), "The signature does not match."
        )
        add_assessed_crawl(store, f"job {index}", [build_document(f"https://site{index}.example.com/")])
        recorder.advance_clock(0.1)
    title, text = recorder.wait_for_notification(advance_seconds=NOTIFICATION_COOLDOWN_SECONDS)
    assert title == "20 updates"
    assert text.endswith("And 16 more.")


def test_early_warning_and_bad_health_are_notified(create_recorder, store):
    recorder = create_recorder()
    assess_crawl(store, add_pages(store, "job", build_pages(*["Please sign in."] * 5)).id)
    assert recorder.wait_for_notification()[0] == "example.com is getting only suspect pages"
    crawl = add_reconciled_crawl(store, "job", build_pages("Please sign in."))
    recorder.advance_clock(NOTIFICATION_COOLDOWN_SECONDS)
    assess_crawl(store, crawl.id)
    title, text = recorder.wait_for_notification()
    assert title == "example.com finished with an unusable result"
    assert "6 of 6 pages look like a sign-in form." in text
