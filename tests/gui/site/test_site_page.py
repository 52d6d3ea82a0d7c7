import json
import sys

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QComboBox, QPlainTextEdit, QPushButton, QSpinBox, QTabBar, QTableView, QWidget

from crawlmon.gui.automation.actions_panel import ActionsPanel
from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.site.changes_tab import SiteChangesTab
from crawlmon.gui.site.runs_tab import RunsTab
from crawlmon.gui.site.stale_tab import StaleTab
from crawlmon.services.actions import add_command_action
from crawlmon.services.site_snapshot import accept_run
from crawlmon.store.index import PageIndex
from tests.support.commands import run_command
from tests.support.gui_sites import (
    SITE_URL,
    add_quarantined_run,
    add_run,
    add_stored_site,
    list_column_texts,
)


def get_metrics(site_page):
    overview = site_page.overview
    metrics = overview.snapshot_metrics.metrics + overview.schedule_metrics.metrics
    return {metric.caption: metric.value for metric in metrics}


def test_site_page_shows_changes_and_stale_pages_of_last_run(gui, workspace, site, site_page):
    add_run(
        workspace, site, texts={1: "Rewritten paragraph.", 20: "A new article."}, statuses={2: 404, 3: 500}
    )
    metrics = get_metrics(site_page)
    assert metrics.pop("next run").startswith("in ")
    assert metrics == {"pages": "20", "latest changes": "3", "stale": "1", "updated": "just now"}
    assert site_page.overview.state_chip.text() == "Current"
    changes_tab = site_page.get_tab(SiteChangesTab)
    gui.wait_until(lambda: list_column_texts(changes_tab.table, 0) == ["changed", "removed", "added"])
    gui.wait_until(lambda: "-Original text of article1.\n+Rewritten" in changes_tab.text_viewer.full_text)
    gui.open_tab("Stale  1")
    gui.wait_until(lambda: list_column_texts(site_page.get_tab(StaleTab).table, 1) == ["/3"])
    site_page.get_tab(StaleTab).table.select_rows([0])
    QTest.keyClick(site_page.get_tab(StaleTab).table, Qt.Key.Key_Return)
    gui.wait_until(lambda: "article3" in site_page.get_tab(PagesTab).preview.text_viewer.full_text)


def test_accept_applies_quarantined_run_after_confirmation(gui, workspace, site, site_page):
    add_quarantined_run(workspace, site)
    gui.wait_for_text("is quarantined, so the snapshot is unchanged.")
    assert get_metrics(site_page)["pages"] == "20"
    gui.click_button("Accept…")
    gui.wait_for_text("(12 removed)")
    gui.click_button("Accept the run")
    gui.wait_until(lambda: site_page.overview.state_chip.text() == "Current")
    gui.open_tab("Snapshot  8")
    gui.wait_until(lambda: site_page.get_tab(PagesTab).page_table.table.row_count == 8)


def test_review_lists_changes_that_accept_then_applies(gui, workspace, site, site_page):
    texts = {15: "Rewritten paragraph.", 20: "A new article."}
    run = add_run(workspace, site, texts=texts, statuses=dict.fromkeys(range(12), 404))
    gui.open_tab("Runs")
    gui.click_button("Review")
    changes_tab = site_page.get_tab(SiteChangesTab)
    gui.wait_until(lambda: list_column_texts(changes_tab.table, 0) == ["removed"] * 12 + ["changed", "added"])
    assert changes_tab.run_selector.currentText() == "If accepted · 1 added, 1 changed, 12 removed"
    gui.wait_until(lambda: "Original text of article0." in changes_tab.text_viewer.full_text)
    previewed_changes = sorted((change.url, change.kind) for change in changes_tab.changes)
    assert run_command("site accept Docs --dry-run").stdout.count("removed") == 12
    accept_run(workspace.store, site.id)
    applied_changes = workspace.store.snapshots.list_changes(run.crawl_id)
    assert previewed_changes == [(change.url, change.kind) for change in applied_changes]


def test_chart_arrow_keys_describe_runs_and_enter_selects_one(gui, workspace, site, site_page):
    run = add_run(workspace, site, texts={1: "Rewritten paragraph."})
    add_quarantined_run(workspace, site)
    chart = site_page.overview.charts[1]
    for key in (Qt.Key.Key_Home, Qt.Key.Key_Left, Qt.Key.Key_Right):
        QTest.keyClick(chart, key)
    assert chart.accessibleDescription().endswith("accepted: 0 added, 1 changed, 0 removed.")
    QTest.keyClick(chart, Qt.Key.Key_Return)
    runs_tab = site_page.get_tab(RunsTab)
    gui.wait_until(lambda: runs_tab.runs and runs_tab.runs[runs_tab.table.current_row].id == run.id)


def test_discard_keeps_snapshot(gui, workspace, site, site_page):
    add_quarantined_run(workspace, site)
    gui.click_button("Discard")
    gui.wait_for_text("The last run was discarded.")
    assert get_metrics(site_page)["pages"] == "20"
    assert not gui.find_button("Accept")


def test_chart_click_selects_run_and_enter_opens_its_crawl(gui, session, workspace, site, site_page):
    run = add_run(workspace, site, texts={1: "Rewritten paragraph."})
    add_quarantined_run(workspace, site)
    chart = site_page.overview.charts[1]
    gui.wait_until(lambda: chart.isVisible() and chart.width() > 100)
    QTest.mouseClick(chart, Qt.MouseButton.LeftButton, pos=QPoint(chart.width() // 8, 30))
    table = site_page.get_tab(RunsTab).table
    gui.wait_until(lambda: list_column_texts(table, 1) == ["quarantined", "accepted", "accepted"])
    QTest.keyClick(table, Qt.Key.Key_Return)
    assert session.window.crawl_actions.crawl_id == run.crawl_id


def test_export_since_revision_writes_only_changes(gui, workspace, site, tmp_path):
    add_run(workspace, site, texts={1: "Rewritten paragraph."}, statuses={2: 404})
    gui.click_button("Export…")
    gui.wait_for_text("19 pages")
    baseline_selector = gui.wait_for_field("Changed since")
    assert baseline_selector.count() == 2
    QTest.keyClick(baseline_selector, Qt.Key.Key_Down)
    gui.wait_for_text("1 page, an estimated")
    gui.fill_field("Save to", str(tmp_path / "delta.jsonl"))
    gui.click_button("Export")
    gui.wait_until(lambda: gui.find_button("Open directory"))
    assert json.loads((tmp_path / "delta.jsonl").read_text())["url"] == f"{SITE_URL}/1"
    assert json.loads((tmp_path / "delta.removed.jsonl").read_text())["url"] == f"{SITE_URL}/2"


def test_search_hit_in_snapshot_opens_site_page(gui, session, store, site_page):
    with PageIndex(store) as index:
        index.index_pending_pages()
    central_widget = session.window.central_widget
    central_widget.search_pages("article7")
    search_view = central_widget.search_view
    search_view.scope_selector.setCurrentText("Docs snapshot")
    central_widget.search_pages("article7")
    gui.wait_until(lambda: search_view.table.row_count)
    QTest.keyClick(search_view.table, Qt.Key.Key_Return)
    assert site_page.get_tab(PagesTab).isVisible()
    gui.wait_until(lambda: "article7" in site_page.get_tab(PagesTab).preview.text_viewer.full_text)


def test_pause_and_resume_toggle_next_run(gui, site_page):
    gui.trigger_menu_action("Pause schedule")
    gui.wait_for_text("Paused")
    assert "next run" not in get_metrics(site_page)
    gui.click_button("Resume")
    gui.wait_until(lambda: "next run" in get_metrics(site_page))


def test_remove_site_keeps_runs_by_default(gui, session, workspace, site):
    gui.trigger_menu_action("Remove site")
    gui.wait_for_text("snapshot of 20 pages")
    gui.click_button("Remove")
    gui.wait_until(lambda: session.window.crawl_actions.crawl)
    assert not workspace.sites


def test_run_now_fills_snapshot_and_shows_failed_action(gui, session, workspace, provider, engine_url):
    site = add_stored_site(workspace)
    add_command_action(workspace.store, site.id, [sys.executable, "-c", "raise SystemExit(3)"])
    gui.wait_for_text("The snapshot is empty until the first run.")
    gui.click_button("Run now")
    gui.click_button("Show actions")
    site_page = session.window.central_widget.site_page
    assert site_page.get_tab(ActionsPanel).isVisible()
    assert get_metrics(site_page).items() >= {"pages": "8", "actions": "Failed"}.items()
    site_index = session.window.central_widget.sidebar.currentIndex()
    assert "Action failed" in site_index.data(Qt.ItemDataRole.AccessibleTextRole)


def test_accept_fails_if_another_run_is_quarantined_during_confirmation(gui, workspace, site):
    add_quarantined_run(workspace, site)
    gui.click_button("Accept…")
    gui.wait_for_text("Accept the quarantined run?")
    later_run = add_quarantined_run(workspace, site)
    gui.click_button("Accept the run")
    gui.wait_for_text("is not quarantined any more")
    assert workspace.sites[site.id].quarantined_run_id == later_run.id


def test_shortcuts_run_site_and_export_displayed_record(gui, session, workspace, site):
    window = session.window
    control_modifier = Qt.KeyboardModifier.ControlModifier

    def press_key(key, modifiers=control_modifier):
        window.activateWindow()
        gui.wait_until(window.isActiveWindow)
        QTest.keyClick(window, key, modifiers)

    press_key(Qt.Key.Key_R, control_modifier | Qt.KeyboardModifier.ShiftModifier)
    gui.wait_for_text("Crawling")
    press_key(Qt.Key.Key_E)
    gui.wait_for_text("Export Docs snapshot")
    gui.active_window.reject()
    workspace.crawl_requested.emit(workspace.get_recent_runs(site.id)[-1].crawl_id)
    press_key(Qt.Key.Key_E)
    gui.wait_for_text("Export docs.example.com")


def test_site_controls_have_accessible_name_and_tab_focus(gui, workspace, site, site_page):
    add_quarantined_run(workspace, site)
    gui.click_button("Edit…")
    control_types = (QPushButton, QComboBox, QSpinBox, QPlainTextEdit, QTableView, QTabBar)
    for parent in (site_page, gui.active_window):
        controls = [widget for widget in parent.findChildren(QWidget) if isinstance(widget, control_types)]
        assert len(controls) > 10
        for control in controls:
            if isinstance(control, QPushButton):  # A hidden button may get its text when it is shown.
                assert control.text() or not control.isVisible(), control
            else:
                assert control.accessibleName(), control
            assert control.focusPolicy() & Qt.FocusPolicy.TabFocus, control
