"""The General page of the settings dialog."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from crawlmon.gui.theme import Theme, set_theme
from crawlmon.gui.widgets import (
    STRETCH,
    create_combo_box,
    create_hbox,
    create_line_edit,
    create_separator,
    create_spin_box,
    create_vbox,
    show_confirmation,
)
from crawlmon.gui.widgets.form_fields import FormField
from crawlmon.gui.window_settings import WindowSettings
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Settings
from crawlmon.services.settings import count_expired_crawls, update_settings
from crawlmon.system.desktop_entries import get_desktop_integration
from crawlmon.utils.formatting import pluralize


class GeneralPage(QWidget):
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        super().__init__()
        self._workspace = workspace
        self._settings = settings
        self._window_settings = WindowSettings(workspace.data_directory)
        self._window_settings.setParent(self)  # Otherwise the garbage collector may destroy it on any thread.
        self._theme_selector = create_combo_box(
            [(theme.capitalize(), theme.value) for theme in Theme], self._window_settings.get_theme().value
        )
        self._theme_selector.currentIndexChanged.connect(lambda: set_theme(self._get_selected_theme()))
        self._prevent_sleep_checkbox = _create_checkbox(
            "Prevent system sleep while a crawl runs", settings.prevent_sleep
        )
        self._auto_attach_checkbox = _create_checkbox(
            "Attach discovered jobs automatically", settings.auto_attach_jobs
        )
        self._retention_checkbox = _create_checkbox(
            "Delete finished crawls after", settings.retention_days is not None
        )
        self._retention_days_input = create_spin_box(
            1, 3650, settings.retention_days or 90, "Days to keep finished crawls"
        )
        self._retention_days_input.setSuffix(" days")
        self._retention_days_input.setEnabled(self._retention_checkbox.isChecked())
        self._retention_checkbox.toggled.connect(self._retention_days_input.setEnabled)
        self._desktop_options: list[tuple[QCheckBox, Callable[[], bool], Callable[[bool], object]]] = [
            (
                QCheckBox("Start crawlmon when I log in"),
                get_desktop_integration().is_autostart_enabled,
                get_desktop_integration().set_autostart_enabled,
            ),
            (
                QCheckBox("Show crawlmon in the applications menu"),
                get_desktop_integration().is_launcher_installed,
                get_desktop_integration().set_launcher_installed,
            ),
        ]
        for checkbox, is_enabled, _ in self._desktop_options:
            checkbox.setChecked(is_enabled())
            checkbox.setEnabled(not workspace.is_simulated)
        data_directory_input = create_line_edit(str(workspace.data_directory.path))
        data_directory_input.setReadOnly(True)
        desktop_checkboxes = [checkbox for checkbox, _, _ in self._desktop_options]
        self.setLayout(
            create_vbox(
                create_hbox((FormField("Theme", self._theme_selector), 1), STRETCH, STRETCH),
                create_separator(),
                self._prevent_sleep_checkbox,
                self._auto_attach_checkbox,
                create_hbox(self._retention_checkbox, self._retention_days_input, STRETCH),
                create_separator(),
                *desktop_checkboxes,
                create_separator(),
                FormField(
                    "Data directory", data_directory_input, "Set CRAWLMON_HOME to use a different directory."
                ),
                spacing=12,
            )
        )

    def apply_saved_theme(self) -> None:
        set_theme(self._window_settings.get_theme())

    async def save(self) -> bool:
        retention_days = self._retention_days_input.value() if self._retention_checkbox.isChecked() else None
        if (
            retention_days is not None
            and retention_days != self._settings.retention_days
            and not await self._confirm_retention(retention_days)
        ):
            return False
        await self._workspace.run_in_store(
            partial(
                update_settings,
                prevent_sleep=self._prevent_sleep_checkbox.isChecked(),
                auto_attach_jobs=self._auto_attach_checkbox.isChecked(),
                retention_days=retention_days,
            )
        )
        self._settings = self._workspace.store.key_values.get(Settings)
        self._window_settings.save_theme(self._get_selected_theme())
        for checkbox, is_enabled, set_enabled in self._desktop_options:
            if checkbox.isChecked() != is_enabled():
                set_enabled(checkbox.isChecked())
        return True

    def _get_selected_theme(self) -> Theme:
        return Theme(self._theme_selector.currentData())

    async def _confirm_retention(self, retention_days: int) -> bool:
        expired_count = await self._workspace.run_in_store(
            partial(count_expired_crawls, retention_days=retention_days)
        )
        if not expired_count:
            return True
        text = (
            f"{pluralize(expired_count, 'crawl')} ended more than {pluralize(retention_days, 'day')} ago. "
            "Deletion cannot be undone."
        )
        return bool(
            await show_confirmation(self, "Delete old crawls now?", text, "Delete", is_destructive=True)
        )


def _create_checkbox(text: str, is_checked: bool) -> QCheckBox:
    checkbox = QCheckBox(text)
    checkbox.setChecked(is_checked)
    return checkbox
