"""Render the icon as .ico for Windows and .icns for macOS. Run it after changing icon.svg."""

from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from crawlmon.system.resources import ICON_PATH

for suffix, size_pixels in ((".ico", 96), (".icns", 512)):
    reader = QImageReader(str(ICON_PATH))
    reader.setScaledSize(QSize(size_pixels, size_pixels))
    if not reader.read().save(str(ICON_PATH.with_suffix(suffix))):
        raise SystemExit(f"Qt cannot write {suffix} files on this system.")
