"""The settings dialog, with the General, Webhook endpoint and Alerts pages."""

from PySide6.QtWidgets import QWidget

from crawlmon.gui.dialogs.alerts_page import AlertsPage
from crawlmon.gui.dialogs.general_page import GeneralPage
from crawlmon.gui.dialogs.ingress_page import IngressPage
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import (
    BaseDialog,
)
from crawlmon.gui.widgets.form_fields import TabbedPanel
from crawlmon.gui.workspace import Workspace
from crawlmon.model import IngressMode


class SettingsDialog(BaseDialog):
    fits_to_content = True

    def __init__(
        self,
        workspace: Workspace,
        engine_monitor: EngineMonitor,
        parent: QWidget,
        *,
        show_ingress_page: bool = False,
    ) -> None:
        super().__init__(parent, "Settings", width=600)
        self._workspace = workspace
        self._general_page = GeneralPage(workspace, engine_monitor.state.settings)
        self._ingress_page = IngressPage(workspace, engine_monitor)
        self.body_layout.addWidget(
            TabbedPanel(
                {
                    "General": self._general_page,
                    "Webhook endpoint": self._ingress_page,
                    "Alerts": AlertsPage(workspace, engine_monitor, self),
                },
                initial_index=int(show_ingress_page),
            )
        )
        self.add_primary_button("Save")
        self._close_button = self.add_close_button()
        self.rejected.connect(self._general_page.apply_saved_theme)
        self._ingress_page.delete_token_button.clicked.connect(
            lambda: self.cancel_on_close(
                workspace.start_task(
                    "delete ngrok token", self._ingress_page.delete_token(), self.notice_banner.show_error
                )
            )
        )
        self.cancel_on_close(
            workspace.start_task(
                "load ngrok token state", self._ingress_page.load_token_state(), lambda _: None
            )
        )

    def submit_form(self) -> None:
        self.notice_banner.clear()
        self.cancel_on_close(
            self._workspace.start_task(
                "save the settings", self._save_settings(), self.notice_banner.show_error
            )
        )

    async def _save_settings(self) -> None:
        should_show_reachability = (
            self._ingress_page.is_edited() and self._ingress_page.selected_mode is not IngressMode.POLLING
        )
        if await self._general_page.save() and await self._ingress_page.save():
            if should_show_reachability:
                self._close_button.setText("Close")
            else:
                self.accept()
