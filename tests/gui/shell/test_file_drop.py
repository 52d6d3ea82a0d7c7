from pathlib import Path

from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from crawlmon.gui.dialogs.url_list_editor import UrlListEditor

INPUT_DIRECTORY = Path(__file__).parents[2] / "importers" / "inputs"


def drop_files(widget, *file_names):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(INPUT_DIRECTORY / name) for name in file_names])
    actions = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
    for event_type in (QDragEnterEvent, QDropEvent):
        event = event_type(
            QPoint(9, 9), actions, mime_data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
        )
        QApplication.sendEvent(widget, event)
        assert event.isAccepted()
        assert event.dropAction() == Qt.DropAction.CopyAction


def test_dropped_result_is_imported(session, gui, workspace):
    drop_files(session.window, "apify_dataset.jsonl")
    gui.wait_for_text("Imported 2 pages.")
    assert [crawl.page_count for crawl in workspace.crawls.values()] == [2]


def test_dropped_url_list_is_shown_without_starting_job(session, gui, workspace):
    drop_files(session.window, "firecrawl_map.json")
    gui.wait_for_text("Fetch 2 pages")
    text_edit = gui.active_window.findChild(UrlListEditor).text_edit
    assert text_edit.toPlainText() == "https://garden.example/beans\nhttps://garden.example/kale"
    drop_files(text_edit.viewport(), "urls_with_space.txt")
    gui.wait_until(
        lambda: text_edit.toPlainText().startswith("https://garden.example/files/Seed Catalogue.pdf\n")
    )
    assert workspace.crawls == {}


def test_dropped_invalid_list_reports_its_lines(session, gui, workspace):
    drop_files(session.window, "urls_two_invalid.txt")
    gui.wait_until(lambda: workspace.messages)
    assert "Line 2: " in workspace.messages[0]
    assert "Line 4: " in workspace.messages[0]
