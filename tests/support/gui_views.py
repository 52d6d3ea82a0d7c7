"""Test helpers that read tables and send mouse and keyboard events to views."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from crawlmon.gui.background_query import QueryRunner
from crawlmon.store.index import PageIndex
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.exports import SAMPLE_TEXT, SITE_URL

Key = Qt.Key
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
CTRL = Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier


def build_page(path, text=None, title="", **metadata):
    return build_document(
        f"{SITE_URL}{path}", f"{path} {SAMPLE_TEXT}" if text is None else text, title, **metadata
    )


def build_numbered_pages(page_numbers):
    return [build_page(f"/p/{page_number:05}", title=f"Page {page_number}") for page_number in page_numbers]


def index_all_pages(store):
    with PageIndex(store) as index:
        index.index_pending_pages()


def create_running_crawl(store, documents, job_id="job", **options):
    crawl = add_pages(store, job_id, documents, **options)
    index_all_pages(store)
    return crawl


def create_finished_crawl(store, documents, job_id="job", **options):
    crawl = add_reconciled_crawl(store, job_id, documents, **options)
    index_all_pages(store)
    return crawl


def get_cell(table, row, column=0):
    return table.model().index(row, column).data()


def get_column_cells(table, column=0):
    return [get_cell(table, row, column) for row in range(table.row_count)]


def get_top_cell(table):
    return get_cell(table, table.visible_rows.start)


def get_selected_cells(table, column=0):
    return [get_cell(table, row, column) for row_range in table.get_selected_ranges() for row in row_range]


def click_row(table, row, modifier=NO_MODIFIER):
    position = table.visualRect(table.model().index(row, 0)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, modifier, position)


def click_header(table, title):
    header = table.horizontalHeader()
    column_index = [column.title for column in table.columns].index(title)
    position = header.rect().center()
    position.setX(header.sectionViewportPosition(column_index) + header.sectionSize(column_index) // 2)
    QTest.mouseClick(header.viewport(), Qt.MouseButton.LeftButton, pos=position)


def press_key(widget, key, modifier=NO_MODIFIER):
    QTest.keyClick(widget, key, modifier)


def select_option_with_keys(gui, name, text):
    """Select the item that starts with `text` in the combo box `name`, using the arrow keys."""
    combo_box = gui.wait_for_field(name)
    gui.wait_until(lambda: combo_box.findText(text, Qt.MatchFlag.MatchStartsWith) >= 0)
    target_index = combo_box.findText(text, Qt.MatchFlag.MatchStartsWith)
    while combo_box.currentIndex() != target_index:
        press_key(combo_box, Key.Key_Down if combo_box.currentIndex() < target_index else Key.Key_Up)


def get_viewer_text(viewer):
    return viewer.text_browser.toPlainText()


def get_clipboard_text():
    return QApplication.clipboard().text()


def is_view_idle(view):
    return not any(query_runner.is_busy for query_runner in view.findChildren(QueryRunner))


def submit_file_dialog(gui, path):
    """Wait for a file dialog, enter `path`, and accept the dialog."""
    dialog = gui.wait_until(lambda: isinstance(gui.active_window, QFileDialog) and gui.active_window)
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
    dialog.accept()
