"""The form for the settings of a site other than its crawl request."""

import time

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from crawlmon.gui import theme
from crawlmon.gui.widgets import (
    STRETCH,
    PlainTextLabel,
    create_combo_box,
    create_container,
    create_hbox,
    create_line_edit,
    create_separator,
    create_spin_box,
    create_vbox,
    set_style_role,
)
from crawlmon.gui.widgets.form_fields import FormField, create_row_widget
from crawlmon.gui.widgets.long_forms import (
    FittedScrollArea,
    create_more_options_button,
    create_text_edit,
    read_lines,
    update_tab_order,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError, CrawlRequest, Severity, Source
from crawlmon.model.site import SiteSettings
from crawlmon.services import schedules
from crawlmon.services.request_summary import estimate_credits
from crawlmon.system.desktop_entries import get_desktop_integration
from crawlmon.utils.async_tasks import run_in_thread

_CUSTOM_SCHEDULE = "custom"
_LAYOUT_DELAY_MS = 50
_PREVIEWED_RUN_COUNT = 3


def _create_optional_spin_box(maximum: int, zero_text: str) -> QSpinBox:
    spin_box = create_spin_box(0, maximum, 0)
    spin_box.setSpecialValueText(zero_text)
    spin_box.setGroupSeparatorShown(True)
    return spin_box


class ScheduleForm(QWidget):
    """Call `set_request` before `read_settings`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._source: Source | None = None
        self._request = CrawlRequest(urls=())
        self._cost_settings: SiteSettings | None = None  # The settings that `_cost_label` is computed for.
        self.name_input = create_line_edit()
        self._schedule_selector = create_combo_box(
            [
                ("Manual", ""),
                *((name.capitalize(), expression) for name, expression in schedules.SCHEDULE_PRESETS.items()),
                ("Custom (cron)", _CUSTOM_SCHEDULE),
            ],
        )
        self._cron_input = create_line_edit(placeholder="30 6 * * 1-5")
        self._cron_input.setFont(theme.get_monospace_font())
        self._budget_input = _create_optional_spin_box(2_000_000_000, "No limit")
        self._budget_input.setSingleStep(1000)
        self._keep_count_input = _create_optional_spin_box(1_000_000, "All")
        self._ignore_patterns_input = create_text_edit(3, r"Last updated .*")
        self._next_runs_label = PlainTextLabel(wrap=True)
        self._cost_label = PlainTextLabel(role="muted", wrap=True)
        self._autostart_checkbox = QCheckBox("Start crawlmon when I log in")
        self._autostart_checkbox.setChecked(get_desktop_integration().is_autostart_enabled())
        self._autostart_checkbox.setEnabled(not workspace.is_simulated)
        self._more_button = create_more_options_button()
        self._create_layout()
        self._more_button.toggled.connect(self._advanced_panel.setVisible)
        self._more_button.clicked.connect(self._scroll_to_end)
        for signal in (
            self._schedule_selector.currentIndexChanged,
            self._cron_input.textEdited,
            self._budget_input.valueChanged,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def load_settings(self, settings: SiteSettings) -> None:
        self.name_input.setText(settings.name)
        self._budget_input.setValue(settings.monthly_credit_budget or 0)
        self._keep_count_input.setValue(settings.keep_run_count or 0)
        self._ignore_patterns_input.setPlainText("\n".join(settings.ignore_patterns))
        self._more_button.setChecked(bool(settings.keep_run_count or settings.ignore_patterns))
        selector = self._schedule_selector
        preset_index = selector.findData(settings.schedule)
        selector.setCurrentIndex(selector.findData(_CUSTOM_SCHEDULE) if preset_index < 0 else preset_index)
        self._cron_input.setText(settings.schedule)
        self._refresh()

    def set_request(self, source: Source, request: CrawlRequest) -> None:
        self._source = source
        self._request = request
        self._budget_field.setHidden(estimate_credits(source, request) is None)
        self._refresh()

    def read_settings(self) -> SiteSettings:
        """Raises CrawlmonError if the schedule is invalid. The site services validate the rest."""
        assert self._source, "`set_request` must be called first."
        return SiteSettings(
            name=self.name_input.text(),
            source=self._source.name,
            request=self._request,
            schedule=self._read_schedule(),
            monthly_credit_budget=None
            if self._budget_field.isHidden()
            else self._budget_input.value() or None,
            keep_run_count=self._keep_count_input.value() or None,
            ignore_patterns=tuple(read_lines(self._ignore_patterns_input)),
        )

    def save_autostart(self) -> None:
        desktop_integration = get_desktop_integration()
        if self._autostart_checkbox.isChecked() != desktop_integration.is_autostart_enabled():
            desktop_integration.set_autostart_enabled(self._autostart_checkbox.isChecked())

    def _create_layout(self) -> None:
        self._cron_field = FormField(
            "Cron expression",
            self._cron_input,
            "Minute, hour, day of month, month and weekday, in local time.",
        )
        self._budget_field = FormField(
            "Monthly credit budget", self._budget_input, "A run that could exceed it is skipped."
        )
        self._notice_panel = create_container(
            create_vbox(
                create_separator(),
                PlainTextLabel(schedules.SCHEDULE_NOTICE.replace(". ", ".\n"), wrap=True),
                self._autostart_checkbox,
            )
        )
        self._advanced_panel = create_container(
            create_vbox(
                FormField(
                    "Runs to keep",
                    self._keep_count_input,
                    "The crawls of older runs are deleted. The snapshot keeps all its pages.",
                ),
                FormField(
                    "Text to ignore",
                    self._ignore_patterns_input,
                    "One regular expression per line. Change alerts disregard the matching text.",
                ),
                spacing=12,
            )
        )
        self._advanced_panel.hide()
        content_layout = create_vbox(
            create_row_widget(
                (FormField("Name", self.name_input), 3), (FormField("Schedule", self._schedule_selector), 2)
            ),
            self._cron_field,
            self._next_runs_label,
            self._cost_label,
            self._budget_field,
            self._notice_panel,
            create_hbox(self._more_button, STRETCH),
            self._advanced_panel,
            STRETCH,
            spacing=10,
            margins=(0, 0, 4, 0),
        )
        self._scroll_area = FittedScrollArea(create_container(content_layout))
        self.setLayout(create_vbox(self._scroll_area))
        update_tab_order(self)

    def _scroll_to_end(self) -> None:
        """Reveal the advanced options on a short screen, once the layout has been updated."""
        scroll_bar = self._scroll_area.verticalScrollBar()
        QTimer.singleShot(_LAYOUT_DELAY_MS, self, lambda: scroll_bar.setValue(scroll_bar.maximum()))

    def _read_schedule(self) -> str:
        if not self._cron_field.isHidden() and not self._cron_input.text().strip():
            raise CrawlmonError("Enter a cron expression, such as '30 6 * * 1-5'.")
        return schedules.validate_schedule(self._cron_input.text())

    def _refresh(self) -> None:
        selected_schedule = self._schedule_selector.currentData()
        self._cron_field.setVisible(selected_schedule == _CUSTOM_SCHEDULE)
        self._notice_panel.setVisible(bool(selected_schedule))
        if selected_schedule != _CUSTOM_SCHEDULE:
            self._cron_input.setText(selected_schedule)  # A custom schedule starts from the last preset.
        self._cost_settings = None
        try:
            text, role = _describe_next_runs(self._read_schedule(), time.time()), ""
            self._cost_settings = self.read_settings() if self._source else None
        except CrawlmonError as error:
            text, role = str(error), Severity.WARNING
        self._next_runs_label.setText(text)
        set_style_role(self._next_runs_label, role)
        if self._source and self._cost_settings:
            task = self._workspace.start_task(
                "estimate cost", self._show_cost(self._source, self._cost_settings)
            )
            self.destroyed.connect(lambda: task.cancel())
        else:
            self._cost_label.hide()

    async def _show_cost(self, source: Source, settings: SiteSettings) -> None:
        # Counting the runs of a schedule that fires every minute would block the GUI thread.
        text = await run_in_thread(lambda: schedules.describe_schedule_cost(source, settings, time.time()))
        if settings is self._cost_settings:
            self._cost_label.setText(text)
            self._cost_label.setVisible(bool(text))


def _describe_next_runs(schedule: str, now: float) -> str:
    if not schedule:
        return "The site runs when you press Run now."
    run_times = schedules.list_next_run_times(schedule, now, _PREVIEWED_RUN_COUNT)
    run_times_text = ", ".join(schedules.format_run_time(run_time, now) for run_time in run_times)
    return f"{schedules.describe_schedule(schedule)}. Next runs: {run_times_text}."
