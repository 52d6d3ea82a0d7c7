"""The input for the URLs of a batch."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from crawlmon.gui.widgets import STRETCH, BaseDialog, create_button, create_hbox, create_vbox, select_file
from crawlmon.gui.widgets.file_drop_filter import FileDropFilter
from crawlmon.gui.widgets.form_fields import FormField
from crawlmon.gui.workspace import Workspace
from crawlmon.importers.url_list import parse_url_list, read_url_file
from crawlmon.utils.async_tasks import run_in_thread

_FILE_NAME_FILTER = "URL lists (*.txt *.md *.csv *.tsv *.xlsx *.xml *.json *.jsonl *.gz *.zip);;All files (*)"


class UrlListEditor(QWidget):
    """Pasted or loaded URLs. Displays at most `_MAX_DISPLAYED_URLS`: more would block the GUI thread."""

    _MAX_DISPLAYED_URLS = 1000

    def __init__(self, workspace: Workspace, dialog: BaseDialog) -> None:
        super().__init__()
        self._loaded_urls: list[str] = []
        self._loaded_text = ""
        self.text_edit = QPlainTextEdit()
        self.text_edit.setProperty("role", "field")
        self.text_edit.setPlaceholderText("https://example.com/a\nhttps://example.com/b")
        self.text_edit.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.text_edit.setTabChangesFocus(True)
        self.text_edit.setFixedHeight(120)

        def start_loading(paths: list[Path]) -> None:
            coroutine = self._load_url_files(paths)
            dialog.cancel_on_close(
                workspace.start_task("load URL file", coroutine, dialog.notice_banner.show_error)
            )

        FileDropFilter(self.text_edit.viewport(), start_loading)
        load_button = create_button("Load from file…", lambda: start_loading([]))
        clear_button = create_button("Clear", lambda: self.show_urls([]))
        self.setLayout(
            create_vbox(
                FormField("URLs, one per line", self.text_edit),
                create_hbox(load_button, clear_button, STRETCH),
            )
        )

    def show_urls(self, urls: list[str]) -> None:
        lines = urls[: self._MAX_DISPLAYED_URLS]
        omitted_count = len(urls) - len(lines)
        if omitted_count:
            lines.append(f"… and {omitted_count:,} more")
        self._loaded_urls = urls
        self._loaded_text = "\n".join(lines)
        self.text_edit.setReadOnly(omitted_count > 0)
        self.text_edit.setPlainText(self._loaded_text)

    async def read_urls(self) -> list[str]:
        text = self.text_edit.toPlainText()
        if self._loaded_urls and (self.text_edit.isReadOnly() or text == self._loaded_text):
            return self._loaded_urls
        return await run_in_thread(partial(parse_url_list, text))

    async def _load_url_files(self, paths: list[Path]) -> None:
        """Show the URLs in `paths` or, if it is empty, in a file that the user selects."""
        if not paths and (selected_path := await select_file(self, "Load a URL list", _FILE_NAME_FILTER)):
            paths = [selected_path]
        if paths:
            self.show_urls(
                await run_in_thread(lambda: [url for path in paths for url in read_url_file(path)])
            )
