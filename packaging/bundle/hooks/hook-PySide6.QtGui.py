"""Bundle only the Qt plugins that crawlmon uses. The others depend on GTK or QML, or are GPL-only."""

import re

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

_REQUIRED_PLUGIN_PATTERN = re.compile(
    "xcb|wayland|xdg|adwaita|bradient|offscreen|cocoa|qwindows|svg|jpeg|webp|compose|ibus",
)

hiddenimports, binaries, datas = add_qt6_dependencies(__file__)
binaries = [
    (source, destination)
    for source, destination in binaries
    if "plugins" not in destination or _REQUIRED_PLUGIN_PATTERN.search(source.rpartition("plugins")[2])
]
