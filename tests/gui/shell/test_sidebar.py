import json
import time

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from crawlmon.model import JobStatus, ProgressUpdate, RemoteJob
from tests.support.crawls import SOURCE, add_pages, add_reconciled_crawl, build_document
from tests.support.gui_driver import update_crawl


def list_row_texts(session):
    model = session.window.central_widget.sidebar.model()
    return [model.index(row).data() for row in range(model.rowCount())]


def add_completed_crawls(workspace, crawl_count):
    with workspace.store.write() as transaction:
        for index in range(crawl_count):
            progress = ProgressUpdate(
                status=JobStatus.COMPLETED, start_url=f"https://site{index}.example.com", started_at=index
            )
            transaction.attach_job(SOURCE, RemoteJob(f"job-{index}", progress=progress))
    workspace.refresh()


def test_sidebar_groups_by_state_and_preserves_selection(gui, session, workspace):
    running_crawl = add_pages(workspace.store, "a", [build_document("https://a.example.com/")])
    workspace.refresh()
    add_reconciled_crawl(workspace.store, "b", [build_document("https://b.example.com/")])
    workspace.refresh()
    assert list_row_texts(session) == ["Running", "a.example.com", "Finished", "b.example.com"]
    update_crawl(workspace, running_crawl, status=JobStatus.COMPLETED, ended_at=time.time())
    assert list_row_texts(session) == ["Finished", "b.example.com", "a.example.com"]
    (selected_index,) = session.window.central_widget.sidebar.selectedIndexes()
    assert (
        selected_index.data() == session.window.central_widget.overview.name_label.text() == "a.example.com"
    )


def test_arrow_keys_skip_headings_and_accessible_text_includes_status(session, workspace):
    add_pages(workspace.store, "a", [build_document("https://a.example.com/")])
    add_reconciled_crawl(workspace.store, "b", [build_document("https://b.example.com/")] * 2)
    workspace.refresh()
    sidebar = session.window.central_widget.sidebar
    QTest.keyClick(sidebar, Qt.Key.Key_Down)
    assert session.window.central_widget.overview.name_label.text() == "b.example.com"
    assert "2 downloaded" in sidebar.currentIndex().data(Qt.ItemDataRole.AccessibleTextRole)


def test_new_crawl_preserves_selection_and_scroll_position(session, workspace, gui):
    add_completed_crawls(workspace, 1000)
    sidebar = session.window.central_widget.sidebar
    gui.wait_until(lambda: sidebar.verticalScrollBar().maximum() > 9000)
    sidebar.verticalScrollBar().setValue(9000)
    add_pages(workspace.store, "new", [build_document("https://new.example.com/")])
    workspace.refresh()
    assert sidebar.verticalScrollBar().value() == 9000
    assert sidebar.selectedIndexes()[0].data() == "site999.example.com"
    gui.fill_field("Filter sites and crawls", " SITE42. firecrawl")
    assert list_row_texts(session) == ["Finished", "site42.example.com"]


def test_renamed_crawl_displays_markup_as_plain_text(gui, session, workspace):
    add_completed_crawls(workspace, 1)
    gui.trigger_menu_action("Rename")
    gui.fill_field("Label", "<b>Docs</b> & more")
    gui.click_button("Rename")
    gui.wait_for_text("<b>Docs</b> & more")
    index = session.window.central_widget.sidebar.currentIndex()
    assert "&lt;b&gt;Docs" in index.data(Qt.ItemDataRole.ToolTipRole)
    assert session.window.central_widget.overview.name_label.textFormat() is Qt.TextFormat.PlainText


def test_delete_requires_confirmation_and_defaults_to_cancel(gui, workspace):
    add_completed_crawls(workspace, 2)
    gui.trigger_menu_action("Delete")
    gui.wait_for_text("Delete site1.example.com?")
    QTest.keyClick(gui.active_window, Qt.Key.Key_Return)
    gui.wait_for_no_dialog()
    assert len(workspace.crawls) == 2
    for expected_text in ("site0.example.com", "Add a source"):
        gui.trigger_menu_action("Delete")
        gui.wait_for_text("cannot be undone")
        gui.click_button("Delete")
        gui.wait_for_text(expected_text)
    assert not workspace.crawls


def test_tooltip_reports_skipped_sequence_number(session, workspace):
    for sequence_number in (1, 3):
        add_reconciled_crawl(
            workspace.store, f"example.com-{sequence_number}", [], sequence_number=sequence_number
        )
    workspace.refresh()
    newest_index = session.window.central_widget.sidebar.model().index(1)
    assert "Set 2 never arrived" in newest_index.data(Qt.ItemDataRole.ToolTipRole)


def click_sidebar_row(sidebar, row_index, modifier=Qt.KeyboardModifier.NoModifier):
    position = sidebar.visualRect(sidebar.model().index(row_index)).center()
    QTest.mouseClick(sidebar.viewport(), Qt.MouseButton.LeftButton, modifier, position)


def list_selected_names(sidebar):
    return sorted(index.data().split(".")[0] for index in sidebar.selectedIndexes())


def test_shift_arrows_extend_selection_and_delete_applies_to_it(gui, session, workspace):
    add_completed_crawls(workspace, 4)
    sidebar = session.window.central_widget.sidebar
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Down, Qt.Key.Key_Up):
        QTest.keyClick(sidebar, key, Qt.KeyboardModifier.ShiftModifier)
    assert list_selected_names(sidebar) == ["site2", "site3"]
    add_pages(workspace.store, "new", [build_document("https://new.example.com/")])
    workspace.refresh()
    assert list_selected_names(sidebar) == ["site2", "site3"]
    gui.wait_for_text("2 crawls selected")
    gui.trigger_menu_action("Delete")
    gui.wait_for_text("Delete 2 crawls?")
    gui.click_button("Delete")
    gui.wait_until(lambda: len(workspace.crawls) == 3)
    assert list_row_texts(session)[2:] == ["Finished", "site1.example.com", "site0.example.com"]
    assert list_selected_names(sidebar) == ["new"]


def test_control_click_toggles_crawls_and_filter_deselects_hidden_ones(gui, session, workspace):
    add_completed_crawls(workspace, 12)
    central_widget = session.window.central_widget
    sidebar = central_widget.sidebar
    for row_index in (2, 3, 4, 3):
        click_sidebar_row(sidebar, row_index, Qt.KeyboardModifier.ControlModifier)
    assert list_selected_names(sidebar) == ["site10", "site11", "site8"]
    gui.fill_field("Filter sites and crawls", "site1")
    assert [crawl.host for crawl in central_widget.selection_page.crawls] == [
        "site11.example.com",
        "site10.example.com",
    ]
    for row_index in (1, 2):  # The last selected crawl cannot be deselected.
        click_sidebar_row(sidebar, row_index, Qt.KeyboardModifier.ControlModifier)
    assert list_selected_names(sidebar) == ["site10"]
    assert central_widget.overview.isVisible()


def test_selected_crawls_are_exported_to_one_file_each(gui, session, workspace, tmp_path):
    for job_id in ("a", "b"):
        add_reconciled_crawl(
            workspace.store, job_id, [build_document("https://example.com/", f"Text {job_id}")]
        )
    workspace.refresh()
    session.window.activateWindow()
    gui.wait_until(session.window.isActiveWindow)
    for key in (Qt.Key.Key_A, Qt.Key.Key_E):
        QTest.keyClick(session.window.central_widget.sidebar, key, Qt.KeyboardModifier.ControlModifier)
    gui.fill_field("Save to", str(tmp_path))
    gui.click_button("Export")
    gui.wait_for_text(f"Exported 2 crawls to {tmp_path}")
    records = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("example.com-*.jsonl"))]
    assert [record["markdown"] for record in records] == ["Text a", "Text b"]
