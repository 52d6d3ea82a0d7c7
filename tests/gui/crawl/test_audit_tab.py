import json

import pytest
from PySide6.QtCore import Qt

from crawlmon.gui.crawl.audit.tab import AuditTab
from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.model import CrawlRequest, FailureKind, Health, PageFailure, ProgressUpdate, RemoteJob
from crawlmon.services.audit import run_audit
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from crawlmon.store.index import PageIndex
from tests.support.audits import ORIGIN, build_linked_page
from tests.support.crawls import SOURCE, build_document
from tests.support.gui_views import (
    CTRL,
    Key,
    click_row,
    create_finished_crawl,
    create_running_crawl,
    get_cell,
    get_clipboard_text,
    get_column_cells,
    get_selected_cells,
    is_view_idle,
    press_key,
    select_option_with_keys,
    submit_file_dialog,
)
from tests.support.web_site import SiteResponse, WebSite

_PAGES = [
    build_linked_page("/", "/guide", "/gone", "/uncrawled"),
    build_linked_page("/guide", "/gone", "/moved"),
    build_linked_page("/gone", status=404),
    build_linked_page("/moved", status=410),
]
_LOADING_PAGE = build_document(f"{ORIGIN}/app", "Loading…")
_FAILURES = [
    PageFailure(f"{ORIGIN}/slow/1", "Timed out", "TIMEOUT"),
    PageFailure(f"{ORIGIN}/slow/2", "Timed out", "TIMEOUT"),
    PageFailure(f"{ORIGIN}/tls", "Bad certificate"),
    PageFailure(f"{ORIGIN}/private", "Blocked by robots.txt", kind=FailureKind.SKIPPED),
]


@pytest.fixture
def tab(tabs):
    return tabs.get_tab(AuditTab)


@pytest.fixture
def pane(tab):
    return tab.findings_pane


@pytest.fixture
def open_audit(store, open_crawl, tabs_gui, tab):
    """A function that stores a crawl and opens its audit, which it computes in this process."""

    def open_audited_crawl(documents, job_id="job", **options):
        crawl = create_finished_crawl(store, documents, job_id, **options)
        with PageIndex(store) as index:
            run_audit(index, crawl.id)
        open_crawl(crawl, "Audit")
        tabs_gui.wait_until(lambda: tab.summary and is_view_idle(tab))
        return crawl

    return open_audited_crawl


@pytest.fixture
def select_issue(tabs_gui, tab):
    def click_issue_row(title):
        titles = get_column_cells(tab.issue_table, 1)
        click_row(tab.issue_table, next(row for row, text in enumerate(titles) if text.startswith(title)))
        tabs_gui.wait_until(lambda: is_view_idle(tab))

    return click_issue_row


def list_issue_rows(tab):
    return list(zip(get_column_cells(tab.issue_table), get_column_cells(tab.issue_table, 1), strict=True))


def test_audit_tab_ranks_issues_and_separates_unchecked_links(open_audit, tabs, tabs_gui, tab):
    open_audit(_PAGES, failures=_FAILURES)
    rows = list_issue_rows(tab)
    assert rows[:2] == [("✕ 2", "Broken links"), ("✕ 3", "Failed pages")]
    assert rows[-2] == ("? 2", "Not checked")
    assert tab.issue_table.model().index(0, 0).data(Qt.ItemDataRole.AccessibleDescriptionRole) == "2 errors"
    tabs_gui.wait_for_text("5 errors, 0 warnings")
    tabs_gui.wait_until(lambda: tabs.tab_bar.tabText(tabs.tab_bar.currentIndex()) == "Audit  5")


def test_audit_tab_opens_referrer_with_link_text_highlighted(open_audit, tabs, tabs_gui, pane):
    open_audit(_PAGES)
    assert get_column_cells(pane.findings_table) == ["/gone", "/moved"]
    assert get_column_cells(pane.referrer_table) == ["/", "/guide"]
    assert get_column_cells(pane.referrer_table, 1) == ["to /gone", "to /gone"]
    press_key(pane.referrer_table, Key.Key_Down)
    press_key(pane.referrer_table, Key.Key_Return)
    preview = tabs.get_tab(PagesTab).preview
    (highlight,) = tabs_gui.wait_until(preview.text_viewer.text_browser.extraSelections)
    assert (preview.page.url, highlight.cursor.selectedText()) == (f"{ORIGIN}/guide", "to /gone")


def test_audit_tab_lists_new_and_fixed_findings(store, open_audit, tabs_gui, tab, pane):
    create_finished_crawl(store, [*_PAGES[:3], build_linked_page("/moved")], "old")
    open_audit([*_PAGES[:2], build_linked_page("/gone"), _PAGES[3]])
    assert list_issue_rows(tab)[0] == ("✕ 1", "Broken links · 1 new, 1 fixed")
    assert [get_cell(pane.findings_table, 0, column) for column in (0, 1)] == ["/moved", "new"]
    select_option_with_keys(tabs_gui, "Finding filter", "Fixed (1)")
    tabs_gui.wait_until(lambda: get_column_cells(pane.findings_table) == ["/gone"])
    assert get_cell(pane.findings_table, 0, 1) == "fixed"
    assert tabs_gui.find_button("Show") is None


def test_audit_tab_copies_shows_and_exports_selected_group(open_audit, tabs, tabs_gui):
    open_audit(_PAGES)
    select_option_with_keys(tabs_gui, "Finding filter", "410 Gone")
    tabs_gui.trigger_menu_action("Copy URLs")
    assert tabs_gui.wait_until(get_clipboard_text) == f"{ORIGIN}/moved"
    tabs.open_export_dialog()
    tabs_gui.wait_for_text("1 page, an estimated")
    tabs_gui.active_window.reject()
    tabs_gui.trigger_menu_action("Show in Pages")
    tabs_gui.wait_for_text("1 of 4 pages")
    assert get_column_cells(tabs.get_tab(PagesTab).page_table.table) == ["/moved"]
    assert tabs_gui.wait_for_field("Page filter").currentText() == "410 Gone"


def test_audit_tab_reads_only_rows_near_viewport(open_audit, tabs_gui, pane):
    open_audit([], failures=[PageFailure(f"{ORIGIN}/{number:04}", "Timed out") for number in range(2000)])
    table = pane.findings_table
    assert (table.row_count, get_cell(table, 1999)) == (2000, None)
    press_key(table, Key.Key_End)
    tabs_gui.wait_until(lambda: table.current_item and table.current_item.url == f"{ORIGIN}/1999")
    assert get_cell(table, 0) is None
    press_key(table, Key.Key_A, CTRL)
    press_key(table, Key.Key_C, CTRL)
    assert len(set(tabs_gui.wait_until(get_clipboard_text).split())) == 2000
    assert "Retry…" not in tabs_gui.get_visible_text()  # The crawl's source does not exist.


def test_audit_tab_retries_failed_and_suspect_urls_after_confirmation(
    app, store, workspace, open_audit, tabs_gui
):
    provider = app.add_source(FirecrawlSimulator(site=SimulatedSite(3)))
    open_audit([build_linked_page("/"), _LOADING_PAGE], failures=_FAILURES)
    select_option_with_keys(tabs_gui, "Finding filter", "T")
    tabs_gui.click_button("Retry…")
    tabs_gui.wait_for_text("Retry 2 URLs?")
    tabs_gui.click_button("Cancel")
    tabs_gui.trigger_menu_action("Retry all 4")
    tabs_gui.wait_for_text("Estimated cost: 4 credits")
    assert not provider.jobs
    tabs_gui.click_button("Retry 4 URLs")
    tabs_gui.wait_until(lambda: "Retrying 4 URLs." in workspace.messages)
    (batch,) = provider.jobs.values()
    expected_urls = [*(failure.url for failure in _FAILURES[:3]), f"{ORIGIN}/app"]
    assert sorted(batch.request_body["urls"]) == sorted(expected_urls)
    tabs_gui.wait_until(lambda: "Retry…" not in tabs_gui.get_visible_text())


def test_audit_tab_rebuilds_audit_after_verdict_override(store, open_audit, tabs_gui, tab):
    crawl = open_audit([build_linked_page("/"), build_linked_page("/guide"), _LOADING_PAGE])
    assert list_issue_rows(tab)[0] == ("✕ 1", "Suspect pages")
    tabs_gui.trigger_menu_action("Mark as not suspect")
    tabs_gui.wait_until(lambda: "Suspect pages" not in get_column_cells(tab.issue_table, 1))
    assert store.crawls.require_by_id(crawl.id).health is Health.OK


def test_audit_tab_keeps_selected_issue_while_crawl_runs(store, open_crawl, select_issue, tabs_gui, tab):
    def add_and_audit(documents, updates):
        crawl = create_running_crawl(store, documents, updates=updates)
        with PageIndex(store) as index:
            run_audit(index, crawl.id)
        return crawl

    open_crawl(add_and_audit(_PAGES[:1], _FAILURES[:1]), "Audit")
    tabs_gui.wait_for_text("1 error, 0 warnings so far")
    assert not tab.check_button.isEnabled()
    select_issue("Not checked")
    add_and_audit(_PAGES[2:3], [ProgressUpdate(reported_failure_count=4)])
    tabs_gui.wait_until(lambda: get_cell(tab.issue_table, 0, 1) == "Broken links")
    assert get_selected_cells(tab.issue_table, 1) == ["Not checked"]
    select_issue("Missing pages")
    tabs_gui.wait_for_text("3 failed pages")


def test_selection_follows_its_finding_when_a_running_crawl_is_audited_again(
    store, open_crawl, tabs_gui, pane
):
    def add_and_audit(names):
        failures = [PageFailure(f"{ORIGIN}/{name}", "Timed out") for name in names]
        crawl = create_running_crawl(store, _PAGES[:1], updates=failures)
        with PageIndex(store) as index:
            run_audit(index, crawl.id)
        return crawl

    table = pane.findings_table
    open_crawl(add_and_audit(["x", "y"]), "Audit")
    tabs_gui.wait_until(lambda: table.row_count == 2)
    click_row(table, 1)
    add_and_audit(f"a{number}" for number in range(500))
    tabs_gui.wait_until(lambda: table.row_count == 502)
    assert (table.current_item.url, table.current_row) == (f"{ORIGIN}/y", 501)
    assert 501 in table.visible_rows


def test_audit_tab_checks_links_and_saves_report(store, open_audit, tabs_gui, tab, tmp_path):
    with WebSite() as site:
        site.routes = {"/ok": SiteResponse("Text"), "/denied": SiteResponse(status=403)}
        links = " ".join(f"[{path}](/{path})" for path in ("ok", "denied", "absent"))
        with store.write() as transaction:  # Only a stored request permits a check of loopback URLs.
            transaction.attach_job(SOURCE, RemoteJob("job"), CrawlRequest(urls=(site.url,)))
        open_audit([build_document(f"{site.url}/", links)])
        tabs_gui.click_button("Check 3 links")
        tabs_gui.click_button("Cancel")
        tabs_gui.click_button("Check 3 links")
        tabs_gui.wait_until(lambda: ("✕ 1", "Broken links") in list_issue_rows(tab))
    assert ("? 1", "Could not be checked") in list_issue_rows(tab)

    tabs_gui.click_button("Save report…")
    submit_file_dialog(tabs_gui, report_path := tmp_path / "report.json")
    tabs_gui.wait_until(report_path.exists)
    finding = json.loads(report_path.read_text())[0]
    assert (finding["issue"], finding["url"]) == ("broken_link", f"{site.url}/absent")


def test_audit_tab_disables_link_check_in_demo(workspace, open_audit, select_issue, tabs_gui, tab):
    workspace.is_simulated = True
    open_audit([build_linked_page("/", "https://other.test/")])
    assert tab.check_button.isVisible()
    assert not tab.check_button.isEnabled()
    select_issue("Audit coverage")
    tabs_gui.wait_for_text("1 external link was not checked")
