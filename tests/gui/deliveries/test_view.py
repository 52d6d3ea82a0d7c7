import hmac
import json
import time

import pytest

from crawlmon.gui.deliveries.query import ROWS_PER_BATCH
from crawlmon.gui.deliveries.view import DeliveriesTab, DeliveriesView
from crawlmon.model import Delivery, Secrets, UndeliveredWebhook
from crawlmon.providers import PROVIDERS
from crawlmon.simulator import SimulatedPage, build_firecrawl_delivery
from tests.support.crawls import SOURCE
from tests.support.exports import SITE_URL
from tests.support.gui_views import (
    CTRL,
    Key,
    click_row,
    get_cell,
    get_clipboard_text,
    get_column_cells,
    get_selected_cells,
    get_viewer_text,
    press_key,
    select_option_with_keys,
)
from tests.support.loopback import LoopbackServer, SilentHandler

_STATUS_COLUMN = 2
_EVENT_COLUMN = 3


def build_delivery(job_id="job", event="crawl.page", path="/a", **extra_fields):
    page = (
        SimulatedPage(SITE_URL + path, markdown="Text.", extra_fields=extra_fields)
        if event == "crawl.page"
        else None
    )
    headers, body = build_firecrawl_delivery("the real secret", job_id, page, event=event)
    raw_headers = [
        (name.encode(), value.encode()) for name, value in (headers | {"X-Hook-Token": "TOKEN"}).items()
    ]
    return Delivery.from_request(raw_headers, body, time.time())


def store_deliveries(store, *deliveries):
    with store.write() as transaction:
        for delivery in deliveries:
            transaction.apply_delivery(
                SOURCE, delivery, PROVIDERS["firecrawl"].parse_delivery(delivery.body, {})
            )


@pytest.fixture
def view(store, workspace):
    store.sources.add(SOURCE)
    workspace.refresh()
    return DeliveriesView(workspace)


@pytest.fixture
def view_gui(view, show_view):
    return show_view(view)


@pytest.fixture
def webhook_server():
    """A webhook handler that responds 500 to `crawl.started` and 200 to all other events."""

    class Handler(SilentHandler):
        def do_POST(self):  # noqa: N802
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.headers, body))
            self.send_response(500 if b"crawl.started" in body else 200)
            self.end_headers()

    with LoopbackServer(Handler) as server:
        server.requests = []
        server.url = f"{server.origin}/hook"
        yield server


def test_view_lists_newest_first_and_filters_by_status_and_event(store, view, view_gui):
    view_gui.wait_for_text("No deliveries")
    store_deliveries(
        store,
        build_delivery(event="crawl.started"),
        duplicate_delivery := build_delivery(),
        duplicate_delivery,
    )
    view_gui.wait_until(
        lambda: get_column_cells(view.table, _STATUS_COLUMN) == ["duplicate", "accepted", "accepted"]
    )
    select_option_with_keys(view_gui, "Status", "Accepted")
    view_gui.wait_until(
        lambda: get_column_cells(view.table, _EVENT_COLUMN) == ["crawl.page", "crawl.started"]
    )
    select_option_with_keys(view_gui, "Event", "crawl.started")
    view_gui.wait_until(lambda: get_column_cells(view.table, _EVENT_COLUMN) == ["crawl.started"])
    select_option_with_keys(view_gui, "Status", "Unreadable")
    view_gui.wait_for_text("No delivery matches")


def test_deliveries_tab_filters_by_crawl(store, open_crawl, tabs, tabs_gui):
    store_deliveries(store, build_delivery("one", "crawl.started"), build_delivery("two"))
    open_crawl(store.crawls.get_by_job_id("main", "one"), "Deliveries")
    tabs_gui.wait_until(
        lambda: get_column_cells(tabs.get_tab(DeliveriesTab).table, _EVENT_COLUMN) == ["crawl.started"]
    )


def test_detail_redacts_credentials_in_body_and_headers(store, view, view_gui):
    store_deliveries(store, build_delivery(screenshot="https://cdn.example.com/s.png?sig=SECRET"))
    view_gui.wait_until(lambda: view.table.row_count)
    click_row(view.table, 0)
    view_gui.wait_until(lambda: "s.png?***" in get_viewer_text(view.detail_view.text_viewer))
    view_gui.click_button("Copy")
    assert json.loads(get_clipboard_text())["type"] == "crawl.page"
    assert "SECRET" not in get_clipboard_text()
    view_gui.open_tab("Headers")
    view_gui.wait_until(lambda: "x-hook-token\nRedacted." in get_viewer_text(view.detail_view.text_viewer))
    assert "TOKEN" not in get_viewer_text(view.detail_view.text_viewer)


def test_view_defers_new_deliveries_while_row_is_selected(store, view, view_gui):
    store_deliveries(store, build_delivery(event="crawl.started"))
    view_gui.wait_until(lambda: view.table.row_count)
    click_row(view.table, 0)
    store_deliveries(store, build_delivery(), build_delivery())
    view_gui.wait_for_text("Show 2 newer")
    assert (
        get_column_cells(view.table, _EVENT_COLUMN)
        == get_selected_cells(view.table, _EVENT_COLUMN)
        == ["crawl.started"]
    )
    view_gui.click_button("Show 2 newer")
    view_gui.wait_until(lambda: view.table.row_count == 3)


def test_view_loads_older_deliveries_on_scroll(store, view, view_gui):
    store_deliveries(
        store, build_delivery(event="crawl.started"), *(build_delivery() for _ in range(ROWS_PER_BATCH + 10))
    )
    view_gui.wait_until(lambda: view.table.row_count == ROWS_PER_BATCH)
    press_key(view.table, Key.Key_End)
    view_gui.wait_until(lambda: get_cell(view.table, ROWS_PER_BATCH + 10, _EVENT_COLUMN) == "crawl.started")


def test_replay_all_includes_unloaded_deliveries(store, view, view_gui):
    store_deliveries(store, *(build_delivery() for _ in range(ROWS_PER_BATCH + 10)))
    view_gui.click_button("Replay all…")
    view_gui.wait_for_text(f"Replay {ROWS_PER_BATCH + 10} deliveries")


def test_rejected_deliveries_show_reason_and_eviction_count_until_discarded(store, view, view_gui):
    for _ in range(5):
        store.rejected_deliveries.add(
            "main", build_delivery(), "The signature does not match.", max_bytes=12_000
        )
    view_gui.click_button("Show")
    view_gui.wait_for_text("2 deliveries to main were rejected.")
    view_gui.wait_for_text("3 older deliveries were evicted")
    view_gui.wait_until(
        lambda: get_column_cells(view.table, _EVENT_COLUMN) == ["The signature does not match."] * 2
    )
    assert get_column_cells(view.table, _STATUS_COLUMN) == ["rejected", "rejected"]
    view_gui.click_button("Discard…")
    view_gui.wait_for_text("Discard 2 rejected deliveries?")
    view_gui.click_button("Discard")
    view_gui.wait_for_text("No delivery matches")
    assert store.rejected_deliveries.list_stats() == []


def test_view_preserves_selection_when_rejected_delivery_is_removed(store, view, view_gui):
    for reason in ("Older.", "Newer."):
        store.rejected_deliveries.add("main", build_delivery(), reason)
    view.show_rejected()
    view_gui.wait_until(lambda: view.table.row_count == 2)
    click_row(view.table, 1)
    store.rejected_deliveries.remove("main", view.rows[0].id)
    view_gui.wait_until(
        lambda: (
            get_column_cells(view.table, _EVENT_COLUMN)
            == get_selected_cells(view.table, _EVENT_COLUMN)
            == ["Older."]
        )
    )


def test_view_lists_undelivered_webhooks_from_provider_log(store, view, view_gui):
    store.discovered_jobs.add_undelivered_webhooks(
        "main", [UndeliveredWebhook("1", "job.completed", 1e9, "Timed out")]
    )
    view_gui.wait_for_text("The provider's webhook log lists 1 delivery that failed.")
    view_gui.click_button("Show")
    view_gui.wait_until(lambda: get_column_cells(view.table, _EVENT_COLUMN) == ["job.completed: Timed out"])
    click_row(view.table, 0)
    assert view_gui.find_button("Replay") is None


def test_replay_sends_in_order_and_signs_only_with_test_secret(
    store, workspace, view, view_gui, webhook_server
):
    workspace.secret_store.save("main", Secrets(signing_secret="the-real-secret"), session_only=True)
    store_deliveries(store, *(sent_deliveries := [build_delivery(event="crawl.started"), build_delivery()]))
    view_gui.wait_until(lambda: view.table.row_count == 2)
    press_key(view.table, Key.Key_A, CTRL)
    view_gui.click_button("Replay…")
    view_gui.click_button("Send")
    view_gui.wait_for_text("Enter the URL of your webhook handler.")
    view_gui.fill_field("Send to", webhook_server.url)
    view_gui.fill_field("Test secret", "the-real-secret")
    view_gui.click_button("Send")
    view_gui.wait_for_text("The test secret equals a secret of source main.")
    view_gui.fill_field("Test secret", "for-tests")
    view_gui.click_button("Send")
    view_gui.wait_for_text("Your handler accepted 1 of 2.")
    assert get_column_cells(view_gui.active_window.table, 2) == ["HTTP 500", "HTTP 200"]
    assert [body for _, body in webhook_server.requests] == [delivery.body for delivery in sent_deliveries]
    for headers, body in webhook_server.requests:
        assert headers["X-Firecrawl-Signature"] == f"sha256={hmac.digest(b'for-tests', body, 'sha256').hex()}"
