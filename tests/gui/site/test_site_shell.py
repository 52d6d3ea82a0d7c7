"""Sites in the sidebar, in notifications and on quitting."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.gui_sites import add_quarantined_run, add_run, add_stored_site


def list_row_kinds(sidebar):
    return [row.heading or row.kind.name for row in sidebar.list_model.rows]


def test_sidebar_lists_recent_runs_beneath_site(session, workspace, site):
    sidebar = session.window.central_widget.sidebar
    oldest_run = workspace.get_recent_runs(site.id)[0]
    add_reconciled_crawl(workspace.store, "other", [build_document("https://other.example.com/")])
    add_run(workspace, site)
    add_run(workspace, site)
    run = add_quarantined_run(workspace, site)
    assert list_row_kinds(sidebar) == ["Sites", "SITE", "RUN", "RUN", "RUN", "Finished", "CRAWL"]
    assert "Site Docs, Quarantined" in sidebar.currentIndex().data(Qt.ItemDataRole.AccessibleTextRole)
    QTest.keyClick(sidebar, Qt.Key.Key_Down)
    assert session.window.crawl_actions.crawl_id == run.crawl_id
    QTest.keyClick(sidebar, Qt.Key.Key_Left)
    assert session.window.site_actions.site_id == site.id
    assert list_row_kinds(sidebar) == ["Sites", "SITE", "Finished", "CRAWL"]
    workspace.crawl_requested.emit(oldest_run.crawl_id)
    assert list_row_kinds(sidebar).count("RUN") == 4
    assert sidebar.currentIndex().row() == 5
    expander_position = QPoint(sidebar.viewport().width() - 20, sidebar.rowViewportPosition(1) + 10)
    QTest.mouseClick(sidebar.viewport(), Qt.MouseButton.LeftButton, pos=expander_position)
    assert "RUN" not in list_row_kinds(sidebar)


def test_sidebar_collapses_and_filters_many_sites(gui, session, workspace, site):
    sidebar = session.window.central_widget.sidebar
    for index in range(12):
        add_stored_site(workspace, f"Shop {index}")
    assert list_row_kinds(sidebar) == ["Sites", *["SITE"] * 13]
    gui.fill_field("Filter sites and crawls", "shop 7")
    assert [sidebar.model().index(index).data() for index in range(sidebar.model().rowCount())] == [
        "Sites",
        "Shop 7",
    ]


def test_notifier_reports_quarantined_run_but_not_accepted_run(gui, session, workspace, site):
    notifications = []
    notifier = session.lifecycle.notifier
    notifier.notification_ready.disconnect()
    notifier.notification_ready.connect(lambda *notification: notifications.append(notification))
    add_run(workspace, site, texts={1: "Rewritten paragraph."})
    add_quarantined_run(workspace, site)
    ((title, text),) = gui.wait_until(lambda: notifications)
    assert title == "A run of Docs is quarantined"
    assert text.endswith("The snapshot is unchanged.")


def test_close_asks_for_confirmation_with_scheduled_site(gui, session, site):
    session.window.close()
    gui.wait_for_text("1 site has a schedule")
    gui.click_button("Keep running")
    gui.wait_until(session.window.isMinimized)
    assert not session.window.is_close_allowed


def test_sidebar_counts_and_filters_quarantined_sites(gui, session, workspace, site):
    sidebar = session.window.central_widget.sidebar
    for index in range(12):
        add_stored_site(workspace, f"Shop {index}")
    add_quarantined_run(workspace, site)
    gui.fill_field("Filter sites and crawls", "quarantined")
    assert list_row_kinds(sidebar) == ["Sites · 1 quarantined", "SITE"]


def test_site_page_opens_audit_of_latest_run(gui, session, workspace, site):
    run = add_run(workspace, site)
    gui.click_button("Audit latest run")
    assert session.window.crawl_actions.crawl_id == run.crawl_id
    tab_bar = session.window.central_widget.crawl_tabs.tab_bar
    assert tab_bar.tabText(tab_bar.currentIndex()) == "Audit"
