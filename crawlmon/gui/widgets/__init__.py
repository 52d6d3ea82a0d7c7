"""Widgets shared by all views. None of them interprets its text as HTML."""

from crawlmon.gui.widgets.buttons import (
    add_shortcut,
    create_action,
    create_action_button,
    create_button,
    create_copy_button,
)
from crawlmon.gui.widgets.dialogs import BaseDialog, select_file, show_confirmation
from crawlmon.gui.widgets.inputs import (
    ValueComboBox,
    create_combo_box,
    create_line_edit,
    create_spin_box,
    create_tab_bar,
)
from crawlmon.gui.widgets.labels import (
    Chip,
    ElidedLabel,
    PlainTextLabel,
    StatusDot,
    escape_tooltip,
    set_accessible_name,
    set_style_role,
    to_single_line,
)
from crawlmon.gui.widgets.layouts import (
    LEFT_PANE_MARGINS,
    RIGHT_PANE_MARGINS,
    SIDE_MARGINS,
    STRETCH,
    create_container,
    create_hbox,
    create_separator,
    create_splitter,
    create_vbox,
)
from crawlmon.gui.widgets.notices import Banner, EmptyState, PlaceholderStack, ProgressBar

__all__ = [
    "LEFT_PANE_MARGINS",
    "RIGHT_PANE_MARGINS",
    "SIDE_MARGINS",
    "STRETCH",
    "Banner",
    "BaseDialog",
    "Chip",
    "ElidedLabel",
    "EmptyState",
    "PlaceholderStack",
    "PlainTextLabel",
    "ProgressBar",
    "StatusDot",
    "ValueComboBox",
    "add_shortcut",
    "create_action",
    "create_action_button",
    "create_button",
    "create_combo_box",
    "create_container",
    "create_copy_button",
    "create_hbox",
    "create_line_edit",
    "create_separator",
    "create_spin_box",
    "create_splitter",
    "create_tab_bar",
    "create_vbox",
    "escape_tooltip",
    "select_file",
    "set_accessible_name",
    "set_style_role",
    "show_confirmation",
    "to_single_line",
]
