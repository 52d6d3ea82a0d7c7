"""The page that is displayed while the store has no crawls."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QIcon, QShowEvent
from PySide6.QtWidgets import QLabel, QWidget

from crawlmon.gui.dialogs.new_crawl import NewCrawlDialog, start_and_show_crawl
from crawlmon.gui.widgets import (
    STRETCH,
    Banner,
    PlainTextLabel,
    create_action_button,
    create_button,
    create_container,
    create_hbox,
    create_line_edit,
    create_separator,
    create_vbox,
)
from crawlmon.gui.widgets.form_fields import create_row_widget
from crawlmon.gui.workspace import Workspace
from crawlmon.model import BUILTIN_NAME, CrawlRequest, Source
from crawlmon.model.jobs import DEFAULT_PAGE_LIMIT
from crawlmon.providers import REMOTE_PROVIDERS
from crawlmon.system import resources

_COLUMN_WIDTH = 560


class WelcomePage(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        *,
        add_source_action: QAction,
        demo_action: QAction,
        new_crawl_action: QAction,
        attach_action: QAction,
        import_action: QAction,
    ) -> None:
        super().__init__()
        self._workspace = workspace
        icon_label = QLabel()
        icon_label.setPixmap(QIcon(str(resources.ICON_PATH)).pixmap(72))
        icon_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._url_input = create_line_edit(placeholder="https://docs.example.com")
        self._url_input.setAccessibleName("Start URL")
        self._start_button = create_button("Crawl", self._submit_url, "primary")
        self._url_input.returnPressed.connect(self._start_button.click)
        self._error_banner = Banner()
        self._url_input.textEdited.connect(self._error_banner.clear)
        self._crawl_panel = create_container(
            create_vbox(
                _center_label(PlainTextLabel("Crawl a site", scale=1.4, bold=True)),
                _center_label(
                    PlainTextLabel(
                        f"Downloads up to {DEFAULT_PAGE_LIMIT} pages to this computer, with no account.",
                        "muted",
                        wrap=True,
                    )
                ),
                4,
                create_hbox(
                    (self._url_input, 1), self._start_button, create_button("Options…", self._open_options)
                ),
                self._error_banner,
                16,
                create_separator(),
            )
        )
        self._provider_label = _center_label(PlainTextLabel(role="muted", wrap=True))
        self._setup_row = create_row_widget(
            STRETCH,
            create_action_button(add_source_action, text="Add a source"),
            create_action_button(demo_action, text="Try a demo"),
            STRETCH,
        )
        self._job_row = create_row_widget(
            STRETCH,
            create_action_button(new_crawl_action, text="New crawl"),
            create_action_button(attach_action, text="Attach a job"),
            STRETCH,
        )
        import_row = create_hbox(
            STRETCH, create_action_button(import_action, "link", text="Import a saved crawl"), STRETCH
        )
        column = create_container(
            create_vbox(
                STRETCH,
                icon_label,
                self._crawl_panel,
                4,
                self._provider_label,
                self._setup_row,
                self._job_row,
                import_row,
                40,
                STRETCH,
                spacing=12,
            )
        )
        column.setMaximumWidth(_COLUMN_WIDTH)
        self.setLayout(create_hbox(STRETCH, (column, 100), STRETCH, margins=12))
        workspace.sources_changed.connect(self._refresh)
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._url_input.setFocus()

    @property
    def _builtin_source(self) -> Source:
        return self._workspace.available_sources[BUILTIN_NAME]

    def _refresh(self) -> None:
        has_sources = bool(self._workspace.sources)
        # A hosted source with the built-in crawler's name replaces it.
        self._crawl_panel.setHidden(BUILTIN_NAME in self._workspace.sources)
        self._setup_row.setHidden(has_sources)
        self._job_row.setVisible(has_sources)
        *other_titles, last_title = (provider.title for provider in REMOTE_PROVIDERS.values())
        self._provider_label.setText(
            "Start a crawl at one of your sources, or attach a job that is already running.\n"
            "A job that sends its webhooks to crawlmon is added automatically."
            if has_sources
            else "crawlmon also monitors crawls at hosted providers:\n"
            f"{', '.join(other_titles)} and {last_title}."
        )

    def _open_options(self) -> None:
        dialog = NewCrawlDialog(self._workspace, self.window(), BUILTIN_NAME)
        dialog.load_request(CrawlRequest(urls=(self._url_input.text(),)))
        dialog.open()

    def _submit_url(self) -> None:
        self._start_button.setEnabled(False)
        self._workspace.start_task("start a crawl", self._start_crawl(), self._error_banner.show_error)

    async def _start_crawl(self) -> None:
        try:
            request = CrawlRequest(urls=(self._url_input.text(),))
            await start_and_show_crawl(self._workspace, self._builtin_source, request)
            self._url_input.clear()
        finally:
            self._start_button.setEnabled(True)


def _center_label(label: QLabel) -> QLabel:
    label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return label
