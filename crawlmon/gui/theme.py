"""The light and dark color schemes, the fonts and the style sheet."""

from dataclasses import asdict, dataclass
from enum import StrEnum, auto
from string import Template
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QPalette
from PySide6.QtWidgets import QApplication

from crawlmon.model import Severity
from crawlmon.system import resources


class Theme(StrEnum):
    """Persisted in `window.ini`."""

    SYSTEM = auto()
    LIGHT = auto()
    DARK = auto()


_THEME_PROPERTY = "theme"  # Of the QApplication.
_QT_COLOR_SCHEMES = {
    Theme.SYSTEM: Qt.ColorScheme.Unknown,
    Theme.LIGHT: Qt.ColorScheme.Light,
    Theme.DARK: Qt.ColorScheme.Dark,
}


@dataclass(frozen=True)
class ColorScheme:
    surface: str  # Background of the content area.
    panel: str  # Background of the toolbar, the status bar and the crawl list.
    input_background: str  # Background of inputs, buttons and menus.
    inset_background: str  # Background of code blocks and hovered controls.
    track: str  # The unfilled part of a progress bar.
    separator: str
    outline: str
    text: str
    muted: str
    disabled_text: str  # Low contrast: do not use it for enabled text.
    button: str
    button_hover: str
    # Each `Severity` has a fill color for bars and dots, a text color and a background color.
    active: str
    active_text: str
    active_background: str
    good: str
    good_text: str
    good_background: str
    warning: str
    warning_text: str
    warning_background: str
    bad: str
    bad_text: str
    bad_background: str

    def get_fill_color(self, severity: Severity) -> QColor:
        return QColor(getattr(self, severity))

    def get_text_color(self, severity: Severity) -> QColor:
        return QColor(getattr(self, f"{severity}_text"))

    def get_background_color(self, severity: Severity) -> QColor:
        return QColor(getattr(self, f"{severity}_background"))


# fmt: off
LIGHT_SCHEME = ColorScheme(
    surface="#ffffff", panel="#f7f8fa", input_background="#ffffff", inset_background="#f1f3f7",
    track="#dde1e9",
    separator="#e1e4eb", outline="#ccd2dd", text="#1b2230", muted="#5b667a", disabled_text="#98a1b2",
    button="#2563eb", button_hover="#1d4fd0",
    active="#2f6fed", active_text="#1d52c4", active_background="#e2ebfd",
    good="#12a594", good_text="#08705f", good_background="#dff5f0",
    warning="#e5a000", warning_text="#875400", warning_background="#fdf1d6",
    bad="#d92b3f", bad_text="#bc1c30", bad_background="#fde7e9",
)
DARK_SCHEME = ColorScheme(
    surface="#16191f", panel="#1c2028", input_background="#222731", inset_background="#272d38",
    track="#343b49",
    separator="#2c323e", outline="#414a5b", text="#e7eaf0", muted="#a0aabb", disabled_text="#687386",
    button="#2f68e0", button_hover="#2559c7",
    active="#5590ff", active_text="#92b7ff", active_background="#223353",
    good="#22b8a5", good_text="#55d6c3", good_background="#143532",
    warning="#e9ab1e", warning_text="#f2c463", warning_background="#3a2f14",
    bad="#f0566a", bad_text="#ff909d", bad_background="#41212a",
)
# fmt: on


def get_color_scheme() -> ColorScheme:
    """Return the active scheme. Call it on every paint; widgets get PaletteChange when it changes."""
    return DARK_SCHEME if QApplication.palette().base().color().lightness() < 128 else LIGHT_SCHEME


def get_font(scale: float = 1.0, *, bold: bool = False) -> QFont:
    font = QApplication.font()
    font.setPointSizeF(font.pointSizeF() * scale)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return font


def get_monospace_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setStyleHint(QFont.StyleHint.Monospace)
    font.setPointSizeF(QApplication.font().pointSizeF() * 0.95)
    return font


def follow_system_color_scheme(app: QApplication) -> None:
    """Style `app`, and restyle it when the system's color scheme changes while the theme is SYSTEM."""
    app.setStyle("Fusion")
    app.styleHints().colorSchemeChanged.connect(
        lambda hinted_scheme: _update_color_scheme(app, hinted_scheme)
    )
    set_theme(Theme.SYSTEM)


def set_theme(theme: Theme) -> None:
    app = cast("QApplication", QApplication.instance())
    app.setProperty(_THEME_PROPERTY, theme.value)
    app.styleHints().setColorScheme(_QT_COLOR_SCHEMES[theme])  # For title bars and native dialogs.
    _update_color_scheme(app, app.styleHints().colorScheme())


def _update_color_scheme(app: QApplication, hinted_scheme: Qt.ColorScheme) -> None:
    # Some platforms ignore `setColorScheme`, so `hinted_scheme` decides only for SYSTEM.
    theme = Theme(app.property(_THEME_PROPERTY))
    qt_scheme = hinted_scheme if theme is Theme.SYSTEM else _QT_COLOR_SCHEMES[theme]
    scheme = DARK_SCHEME if qt_scheme is Qt.ColorScheme.Dark else LIGHT_SCHEME
    if scheme is not get_color_scheme() or not app.styleSheet():
        apply_color_scheme(app, scheme)


def apply_color_scheme(app: QApplication, scheme: ColorScheme) -> None:
    style_template = Template((resources.RESOURCE_DIRECTORY / "style.qss").read_text(encoding="utf-8"))
    app.setStyleSheet("")  # Otherwise styled widgets keep the palette that they were polished with.
    app.setPalette(_build_palette(scheme))
    app.setStyleSheet(
        style_template.substitute(asdict(scheme), resources=resources.RESOURCE_DIRECTORY.as_posix())
    )


def _build_palette(scheme: ColorScheme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(scheme.input_background), QColor(scheme.surface))
    text_roles = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText)
    for color, roles in (
        (scheme.surface, (role.Window, role.Base, role.ToolTipBase)),
        (scheme.panel, (role.AlternateBase,)),
        (scheme.text, text_roles),
        (scheme.muted, (role.PlaceholderText,)),
        (scheme.active_background, (role.Highlight,)),
        (scheme.active, (role.Accent,)),
        (scheme.active_text, (role.Link, role.LinkVisited)),
    ):
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    for color_role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(scheme.disabled_text))
    return palette
