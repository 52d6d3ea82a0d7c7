from itertools import product

import pytest
from PySide6.QtGui import QColor

from crawlmon.gui import theme
from crawlmon.gui.shell.main_window import MainWindow
from crawlmon.gui.widgets import Chip, create_container, create_hbox, create_line_edit
from crawlmon.model import Severity

MIN_CONTRAST_RATIO = 4.5


def compute_luminance(color):
    """The relative luminance of WCAG 2."""
    red, green, blue = (
        value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
        for value in QColor(color).getRgbF()[:3]
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def compute_contrast_ratio(*colors):
    darker, lighter = sorted(map(compute_luminance, colors))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.fixture
def restored_theme(themed_app):
    yield
    theme.set_theme(theme.Theme.SYSTEM)


@pytest.mark.parametrize("scheme", [theme.LIGHT_SCHEME, theme.DARK_SCHEME], ids=["light", "dark"])
def test_text_colors_have_minimum_contrast_on_all_backgrounds(scheme):
    text_colors = [
        scheme.text,
        scheme.muted,
        *(scheme.get_text_color(severity).name() for severity in Severity),
    ]
    backgrounds = [scheme.surface, scheme.panel, scheme.input_background, scheme.inset_background]
    backgrounds += [scheme.get_background_color(severity).name() for severity in Severity]
    pairs = [*product(text_colors, backgrounds), ("white", scheme.button), ("white", scheme.button_hover)]
    assert [pair for pair in pairs if compute_contrast_ratio(*pair) < MIN_CONTRAST_RATIO] == []


def test_placeholder_text_has_opaque_muted_color(themed_app, qtbot):
    qtbot.addWidget(line_edit := create_line_edit(placeholder="Optional"))
    line_edit.ensurePolished()
    assert line_edit.palette().placeholderText().color() == QColor(theme.LIGHT_SCHEME.muted)


def test_chip_has_round_corners_in_default_font(themed_app, qtbot):
    qtbot.addWidget(container := create_container(create_hbox(Chip("Failed", Severity.BAD))))
    image = container.grab().toImage()
    assert image.pixelColor(1, 1) != image.pixelColor(2, image.height() // 2)


def test_theme_applies_at_once_reverts_on_cancel_and_persists_on_save(gui, session, restored_theme):
    for button_text, expected_scheme in (("Cancel", theme.LIGHT_SCHEME), ("Save", theme.DARK_SCHEME)):
        gui.click_button("Settings")
        gui.select_option("Theme", "Dark")
        assert session.window.palette().window().color().name() == theme.DARK_SCHEME.surface
        gui.click_button(button_text)
        gui.wait_for_no_dialog()
        assert theme.get_color_scheme() is expected_scheme
    theme.set_theme(theme.Theme.SYSTEM)
    MainWindow(session.workspace, session.engine_monitor)
    assert theme.get_color_scheme() is theme.DARK_SCHEME
