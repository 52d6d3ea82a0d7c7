"""Displays text of any length, one part at a time. Highlights search matches; loads no external resources."""

from collections.abc import Callable
from dataclasses import asdict
from itertools import islice
from string import Template
from typing import Any, NamedTuple

from PySide6.QtCore import QEvent, Qt, QUrl
from PySide6.QtGui import QColor, QCursor, QTextCursor, QTextOption
from PySide6.QtWidgets import QStackedWidget, QTextBrowser, QTextEdit, QToolTip, QWidget

from crawlmon.documents.document import Document
from crawlmon.gui import theme
from crawlmon.gui.background_query import QueryRunner
from crawlmon.gui.links import open_link
from crawlmon.gui.viewer.rendering import TextContent, TextFormat, render_html, split_into_parts
from crawlmon.gui.widgets import (
    STRETCH,
    EmptyState,
    PlainTextLabel,
    create_button,
    create_hbox,
    create_spin_box,
    create_vbox,
    escape_tooltip,
    set_accessible_name,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.store.index import PageIndex, find_hits
from crawlmon.store.index.tokenizer import extract_visible_text

_MAX_HIGHLIGHTED_MATCHES = 300
_STYLE_SHEET_TEMPLATE = Template("""
h1 { font-size: x-large; } h2 { font-size: large; } h3, h4, h5, h6 { font-size: medium; }
h1, h2, h3, h4, h5, h6 { font-weight: 600; margin-top: 14px; margin-bottom: 6px; }
p, li { line-height: 118%; } p { margin-top: 6px; margin-bottom: 6px; }
ul, ol { margin-top: 2px; margin-bottom: 2px; }
a { color: $active_text; text-decoration: none; }
blockquote { color: $muted; margin-left: 14px; }
pre, code, .context, .added, .removed { font-family: "$code_family"; font-size: ${code_points}pt; }
pre, .prose, .context, .added, .removed { white-space: pre-wrap; }
pre, .context, .added, .removed { margin-top: 0; margin-bottom: 0; line-height: 100%; }
.block, .grid { margin-top: 6px; margin-bottom: 6px; }
.code { background: $inset_background; padding: 9px; }
.grid { border-collapse: collapse; } .grid td, .grid th { border: 1px solid $separator; }
th { background: $inset_background; font-weight: 600; text-align: left; }
.image, .label, .context, .hunk { color: $muted; }
.label, .value { padding: 3px 8px 3px 0; } .section { font-weight: 600; padding: 12px 0 4px 0; }
.name { color: $active_text; } .number { color: $good_text; }
.added { background: $good_background; } .removed { background: $bad_background; }
.added-text { color: $good_text; font-weight: 700; } .removed-text { color: $bad_text; font-weight: 700; }
""")


def to_utf16_offset(text: str, offset: int) -> int:
    """Convert the code point `offset` in `text` to UTF-16 code units, which Qt uses for positions."""
    return len(text[:offset].encode("utf-16-le", "surrogatepass")) // 2


class _OfflineTextBrowser(QTextBrowser):
    def loadResource(self, resource_type: int, name: QUrl | str) -> Any:
        return None


class _RenderedPart(NamedTuple):
    text: TextContent
    parts: list[str]
    part_index: int
    markup: str


class TextViewer(QWidget):
    def __init__(self, workspace: Workspace, accessible_name: str) -> None:
        super().__init__()
        self.query_runner = QueryRunner(workspace, self)
        self.query_runner.failed.connect(
            lambda error_message: self.show_message("Cannot read the content", error_message)
        )
        self._rendered_part: _RenderedPart | None = None
        self._query = ""
        self._match_cursors: list[QTextCursor] = []
        self._match_index = 0

        self.text_browser = set_accessible_name(_OfflineTextBrowser(), accessible_name)
        self.text_browser.setOpenLinks(False)
        # With keyboard access to links, Tab visits each link of a page before it leaves the widget.
        self.text_browser.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse | Qt.TextInteractionFlag.LinksAccessibleByMouse
        )
        self.text_browser.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.text_browser.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.text_browser.document().setDocumentMargin(2)
        self.text_browser.document().setIndentWidth(26)
        self.text_browser.anchorClicked.connect(lambda url: open_link(bytes(url.toEncoded().data()).decode()))
        self.text_browser.highlighted.connect(self._on_link_hovered)
        self.empty_state = EmptyState()
        self._stack = QStackedWidget()
        self._stack.addWidget(self.empty_state)
        self._stack.addWidget(self.text_browser)

        self.part_input = create_spin_box(1, 1, 1, "Part number")
        self.part_input.setPrefix("Part ")
        self.part_input.setKeyboardTracking(False)
        self.part_input.valueChanged.connect(lambda part_number: self._load_part(part_number - 1))
        self.next_part_button = create_button("Next part", self.part_input.stepUp, "link")
        self.match_count_label = PlainTextLabel(role="muted")
        self.next_match_button = create_button("Next match", self._go_to_next_match, "link")
        self._footer = QWidget()
        self._footer.setLayout(
            create_hbox(
                self.part_input,
                self.next_part_button,
                STRETCH,
                self.match_count_label,
                self.next_match_button,
                spacing=2,
                margins=(0, 4, 4, 4),
            )
        )
        self.setLayout(create_vbox((self._stack, 1), self._footer, spacing=0))
        self.show_message("")

    @property
    def full_text(self) -> str:
        """The text of all parts, including those that are not displayed."""
        return self._rendered_part.text.content if self._rendered_part else ""

    def show_message(self, title: str, text: str = "") -> None:
        self.query_runner.cancel_query()
        self._rendered_part = None
        self.text_browser.clear()
        self.empty_state.show_message(title, text)
        self._stack.setCurrentWidget(self.empty_state)
        self._footer.hide()

    def load_content(self, read_content: Callable[[PageIndex], TextContent], query: str = "") -> None:
        """Run `read_content` on a worker thread, and display its result at the first match of `query`."""

        def render_initial_part(index: PageIndex) -> _RenderedPart:
            parts = split_into_parts(text := read_content(index))
            return _render_matching_part(_RenderedPart(text, parts, 0, ""), query, 0)

        self._query = query
        self.query_runner.submit_query(render_initial_part, self._show_part)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() is QEvent.Type.PaletteChange and self._rendered_part:
            self._show_part(self._rendered_part)

    def _load_part(self, part_index: int) -> None:
        if (rendered_part := self._rendered_part) and part_index != rendered_part.part_index:
            self.query_runner.submit_query(
                lambda _: _render_matching_part(rendered_part, "", part_index), self._show_part
            )

    def _show_part(self, rendered_part: _RenderedPart) -> None:
        if not rendered_part.text.content.strip():
            self.show_message("No content", "The received text is empty.")
            return
        self._rendered_part = rendered_part
        font = theme.get_monospace_font()
        self._stack.setCurrentWidget(self.text_browser)
        self.text_browser.setExtraSelections([])
        self._match_cursors = []
        self._match_index = 0
        self.text_browser.document().setDefaultStyleSheet(
            _STYLE_SHEET_TEMPLATE.substitute(
                asdict(theme.get_color_scheme()),
                code_family=font.family(),
                code_points=round(font.pointSizeF(), 1),
            )
        )
        self.text_browser.setHtml(rendered_part.markup)
        self._match_cursors = self._find_matches() if self._query else []
        has_multiple_parts = len(rendered_part.parts) > 1
        self.part_input.blockSignals(True)
        self.part_input.setMaximum(len(rendered_part.parts))
        self.part_input.setSuffix(f" of {len(rendered_part.parts):,}")
        self.part_input.setValue(rendered_part.part_index + 1)
        self.part_input.blockSignals(False)
        self.part_input.setVisible(has_multiple_parts)
        self.next_part_button.setVisible(has_multiple_parts and not self._query)
        self.next_part_button.setEnabled(rendered_part.part_index + 1 < len(rendered_part.parts))
        self.next_match_button.setVisible(
            bool(self._query) and (has_multiple_parts or len(self._match_cursors) > 1)
        )
        self._footer.setVisible(has_multiple_parts or bool(self._match_cursors))
        self._highlight_matches()

    def _find_matches(self) -> list[QTextCursor]:
        plain_text = self.text_browser.document().toPlainText()
        cursors = []
        for span in islice(find_hits(self._query, plain_text), _MAX_HIGHLIGHTED_MATCHES):
            start, end = (to_utf16_offset(plain_text, offset) for offset in span)
            cursors.append(cursor := QTextCursor(self.text_browser.document()))
            cursor.setPosition(start)
            cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        return cursors

    def _highlight_matches(self) -> None:
        color_scheme = theme.get_color_scheme()
        highlights = []
        for match_index, cursor in enumerate(self._match_cursors):
            highlight: Any = QTextEdit.ExtraSelection()
            highlight.cursor = cursor
            highlight.format.setBackground(
                QColor(
                    color_scheme.warning
                    if match_index == self._match_index
                    else color_scheme.warning_background
                )
            )
            highlight.format.setForeground(
                QColor(theme.LIGHT_SCHEME.text if match_index == self._match_index else color_scheme.text)
            )
            highlight.format.setFontUnderline(True)
            highlights.append(highlight)
        self.text_browser.setExtraSelections(highlights)
        self.match_count_label.setText(
            f"Match {self._match_index + 1} of {len(highlights)}" if highlights else ""
        )
        if highlights:
            scroll_bar = self.text_browser.verticalScrollBar()
            match_rect = self.text_browser.cursorRect(self._match_cursors[self._match_index])
            if not self.text_browser.viewport().rect().contains(match_rect):
                # `size()` completes the layout, which sets the full range of `scroll_bar`.
                self.text_browser.document().size()
                scroll_bar.setValue(
                    scroll_bar.value() + match_rect.top() - self.text_browser.viewport().height() // 3
                )

    def _go_to_next_match(self) -> None:
        if self._match_index + 1 < len(self._match_cursors):
            self._match_index += 1
            self._highlight_matches()
        elif rendered_part := self._rendered_part:
            query = self._query
            self.query_runner.submit_query(
                lambda _: _render_matching_part(rendered_part, query, rendered_part.part_index + 1),
                self._show_part,
            )

    def _on_link_hovered(self, url: QUrl) -> None:
        QToolTip.showText(
            QCursor.pos(), escape_tooltip(bytes(url.toEncoded().data()).decode()), self.text_browser
        )


def _render_matching_part(rendered_part: _RenderedPart, query: str, start_index: int) -> _RenderedPart:
    """Render the first part that matches `query`, searching from `start_index` and wrapping around.

    If `query` is empty or has no match, render the part at `start_index`.
    """
    text = rendered_part.text
    parts = rendered_part.parts

    def has_match(part: str) -> bool:
        visible_text = (
            extract_visible_text(Document(part, {})) if text.text_format is TextFormat.MARKDOWN else part
        )
        return any(find_hits(query, visible_text))

    search_order = (index % len(parts) for index in range(start_index, start_index + len(parts)))
    part_index = next(
        (index for index in search_order if not query or has_match(parts[index])), start_index % len(parts)
    )
    return _RenderedPart(text, parts, part_index, render_html(parts[part_index], text))
