"""The preview pane of one page: its text, links, metadata, history and screenshots."""

from enum import IntEnum
from functools import cached_property, partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QWidget

from crawlmon.gui.links import copy_urls, open_link, shorten_url
from crawlmon.gui.pages import preview_content
from crawlmon.gui.pages.history_view import PageHistoryView
from crawlmon.gui.pages.links_view import PageLinksView
from crawlmon.gui.pages.screenshot_view import ScreenshotView
from crawlmon.gui.pages.verdict_banner import VerdictBanner
from crawlmon.gui.viewer.text_viewer import TextViewer
from crawlmon.gui.widgets import (
    ElidedLabel,
    PlaceholderStack,
    ValueComboBox,
    create_button,
    create_container,
    create_copy_button,
    create_hbox,
    create_tab_bar,
    create_vbox,
    escape_tooltip,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model.crawl import get_host
from crawlmon.store.pages import PageRow
from crawlmon.utils.urls import resolve_http_url

_NO_SELECTION_TEXT = "Select a page to preview it."
_TEXT_READERS = {
    "Formatted": preview_content.read_preview_content,
    "Markdown": preview_content.read_source_content,
    "Clean text": preview_content.read_cleaning_content,
}


class _Tab(IntEnum):
    TEXT = 0
    LINKS = 1
    METADATA = 2
    HISTORY = 3
    SCREENSHOT = 4


class PagePreview(QWidget):
    page_requested = Signal(object)  # The id of a page of the same crawl, to which the user followed a link.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.page: PageRow | None = None
        self._workspace = workspace
        self._query = ""
        self._is_stale = False
        self.tab_bar = create_tab_bar("Page view", *(tab.name.capitalize() for tab in _Tab))
        self.tab_bar.setTabVisible(_Tab.SCREENSHOT, False)
        self.tab_bar.currentChanged.connect(self._load_content)
        self.url_label = ElidedLabel(role="muted", scale=0.95)
        self._text_selector = ValueComboBox("Text format", 6, self._load_content)
        self._text_selector.set_choices((title, title) for title in _TEXT_READERS)
        self._text_selector.setSizeAdjustPolicy(ValueComboBox.SizeAdjustPolicy.AdjustToContents)
        self._text_selector.setToolTip(
            "Clean text marks what a clean export removes: menus, footers and link targets"
        )
        self._copy_button = create_copy_button("Copy", self._get_displayed_text, "link")
        self.open_button = create_button(
            "Open", self._open_in_browser, "link", tooltip="Open the live page in your browser"
        )
        self.verdict_banner = VerdictBanner(workspace)
        self.text_viewer = TextViewer(workspace, "Page content")
        self.screenshot_view = ScreenshotView(workspace)
        self.screenshot_view.availability_changed.connect(self._set_screenshot_tab_visible)
        self._tab_stack = QStackedWidget()
        for view in (self.text_viewer, self.screenshot_view):
            self._tab_stack.addWidget(view)
        url_layout = create_hbox(
            (self.url_label, 1), 4, self._text_selector, 2, self._copy_button, self.open_button, spacing=0
        )
        self._content_stack = PlaceholderStack(
            create_container(
                create_vbox(self.tab_bar, url_layout, self.verdict_banner, (self._tab_stack, 1), spacing=4)
            )
        )
        self.setLayout(create_vbox(self._content_stack, margins=(14, 6, 0, 0)))
        self.show_page(None)

    # Created on first use: Qt restyles every descendant each time that the preview is nested in a parent.
    @cached_property
    def links_view(self) -> PageLinksView:
        view = PageLinksView(self._workspace)
        view.page_requested.connect(self.page_requested)
        return self._add_view(view)

    @cached_property
    def history_view(self) -> PageHistoryView:
        return self._add_view(PageHistoryView(self._workspace))

    def show_page(
        self, page: PageRow | None, query: str = "", placeholder_text: str = _NO_SELECTION_TEXT
    ) -> None:
        """Show `page` with the matches of `query` highlighted, or `placeholder_text` if `page` is None."""
        if page and (page, query) == (self.page, self._query):
            return
        self.page = page
        self._query = query
        self.verdict_banner.show_page(page)
        if page is None:
            self.text_viewer.show_message("")
            self._content_stack.show_message("", placeholder_text)
            return
        self.tab_bar.setTabText(_Tab.TEXT, "Change" if page.change_type else "Text")
        self.url_label.setText(shorten_url(page.url, get_host(page.url)))
        self.url_label.setToolTip(escape_tooltip(page.url))
        self.open_button.setEnabled(bool(resolve_http_url(page.url)))
        self._content_stack.show_content()
        self._load_content()

    def copy_url(self) -> None:
        if self.page:
            copy_urls(self._workspace, [self.page.url])

    def select_text_tab(self) -> None:
        self.tab_bar.setCurrentIndex(_Tab.TEXT)

    def focus_content(self) -> None:
        match self.tab_bar.currentIndex():
            case _Tab.LINKS:
                self.links_view.outgoing_table.setFocus()
            case _Tab.HISTORY:
                self.history_view.table.setFocus()
            case _:
                self.text_viewer.text_browser.setFocus()

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._load_content()

    def _add_view[T: QWidget](self, view: T) -> T:
        # Otherwise the stack reserves the minimum height of `view` on every tab.
        view.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self._tab_stack.addWidget(view)
        return view

    def _get_current_view(self) -> QWidget:
        match self.tab_bar.currentIndex():
            case _Tab.LINKS:
                return self.links_view
            case _Tab.HISTORY:
                return self.history_view
            case _Tab.SCREENSHOT:
                return self.screenshot_view
        return self.text_viewer

    def _get_displayed_text(self) -> str:
        match self.tab_bar.currentIndex():
            case _Tab.LINKS:
                return self.links_view.get_text()
            case _Tab.HISTORY:
                return self.history_view.text_viewer.full_text
        return self.text_viewer.full_text

    def _load_content(self) -> None:
        self._is_stale = not self.isVisible()
        tab = self.tab_bar.currentIndex()
        self._tab_stack.setCurrentWidget(self._get_current_view())
        self._copy_button.setEnabled(tab != _Tab.SCREENSHOT)
        self._text_selector.setVisible(tab == _Tab.TEXT)
        if not (page := self.page) or self._is_stale:
            return
        self.screenshot_view.show_page(page)
        match tab:
            case _Tab.TEXT:
                reader = _TEXT_READERS[self._text_selector.currentText()]
                self.text_viewer.load_content(partial(reader, page), self._query)
            case _Tab.METADATA:
                self.text_viewer.load_content(
                    partial(preview_content.read_metadata_content, page), self._query
                )
            case _Tab.LINKS:
                self.links_view.show_page(page)
            case _Tab.HISTORY:
                self.history_view.show_page(page)

    def _set_screenshot_tab_visible(self, is_visible: bool) -> None:
        if not is_visible and self.tab_bar.currentIndex() == _Tab.SCREENSHOT:
            self.tab_bar.setCurrentIndex(_Tab.TEXT)
        self.tab_bar.setTabVisible(_Tab.SCREENSHOT, is_visible)
        self.tab_bar.updateGeometry()  # `setTabVisible` changes the size hint without notifying the layout.

    def _open_in_browser(self) -> None:
        if self.page:
            open_link(self.page.url)
