"""GUI state that persists between runs, in `window.ini` in the data directory."""

from PySide6.QtCore import QByteArray, QSettings

from crawlmon.gui.theme import Theme
from crawlmon.system.data_directory import DataDirectory

_THEME_KEY = "window/theme"


class WindowSettings(QSettings):
    def __init__(self, data_directory: DataDirectory) -> None:
        super().__init__(str(data_directory.path / "window.ini"), QSettings.Format.IniFormat)

    def get_theme(self) -> Theme:
        stored_value = str(self.value(_THEME_KEY))
        return Theme(stored_value) if stored_value in Theme else Theme.SYSTEM

    def save_theme(self, theme: Theme) -> None:
        self.setValue(_THEME_KEY, theme.value)

    def get_widget_state(self, key: str) -> QByteArray:
        """Return the widget state saved under `key`, or an empty array if it is missing or invalid."""
        stored_value = self.value(key)
        return stored_value if isinstance(stored_value, QByteArray) else QByteArray()
