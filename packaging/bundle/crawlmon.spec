"""The PyInstaller spec. `python packaging/bootstrap.py bundle` runs it. Tested on Linux only."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

sys.path.insert(0, SPECPATH)

import notices

from crawlmon.system.desktop_entries import MacOSIntegration
from crawlmon.system.resources import ICON_PATH, RESOURCE_DIRECTORY

# These libraries are not bundled: they must match the system's drivers, fonts and services.
SYSTEM_LIBRARY_PATTERN = re.compile(
    r"lib(X11|Xau|Xdmcp|blkid|brotli|bsd|cap|dbus-1|fontconfig|freetype|g(io|lib|module|object|thread)-2"
    r"|gcc_s|gcrypt|gpg-error|lz4|md|mount|pcre2|png16|selinux|stdc\+\+|systemd|wayland)[-.a-z0-9]*\.so"
)

# Qt's translations, and pyarrow's headers, sources, tests, Flight and cloud storage modules.
UNUSED_FILE_PATTERN = re.compile(
    r"[\\/](translations|includes?|src|tests)[\\/]|arrow_(azure|flight|gcs|python_flight|s3)\b"
    r"|pyarrow[\\/]_(azurefs|flight|gcsfs|s3fs)\b"
)

analysis = Analysis(
    ["start.py"],
    hookspath=[str(Path(SPECPATH, "hooks"))],
    hiddenimports=collect_submodules("crawlmon", lambda name: name != "crawlmon.__main__"),
    datas=[(str(RESOURCE_DIRECTORY), "crawlmon/resources"), *copy_metadata("crawlmon")],
    excludes=[
        "chromadb",
        "numpy",
        "playwright",
        "PySide6.QtNetwork",
        "pyarrow.flight",
        "pyarrow.tests",
        "qdrant_client",
        "readline",
        "setuptools",
        "tkinter",
    ],
)
analysis.binaries, analysis.datas = (
    [
        entry
        for entry in entries
        if not (SYSTEM_LIBRARY_PATTERN.match(entry[0]) or UNUSED_FILE_PATTERN.search(entry[0]))
    ]
    for entries in (analysis.binaries, analysis.datas)
)

NOTICE_DIRECTORY = Path(workpath, "notices")
notices.write_notices(
    NOTICE_DIRECTORY,
    [source for _, source, _ in (*analysis.pure, *analysis.binaries, *analysis.scripts) if source],
)

module_archive = PYZ(analysis.pure)


def create_executable(name, **options):
    icon = str(ICON_PATH.with_suffix(".ico")) if sys.platform == "win32" else None
    return EXE(module_archive, analysis.scripts, exclude_binaries=True, name=name, icon=icon, **options)


executables = [create_executable("crawlmon", console=sys.platform != "darwin")]
if sys.platform == "win32":
    executables.append(create_executable("crawlmon-window", console=False))

collection = COLLECT(
    *executables, analysis.binaries, analysis.datas, Tree(str(NOTICE_DIRECTORY), "notices"), name="crawlmon"
)

if sys.platform == "darwin":
    BUNDLE(
        collection,
        name="crawlmon.app",
        icon=str(ICON_PATH.with_suffix(".icns")),
        bundle_identifier=MacOSIntegration.IDENTIFIER,
        version=version("crawlmon"),
    )

Path(DISTPATH, "crawlmon", "NOTICES.txt").write_text(
    "This program uses Qt and Qt for Python under the GNU LGPL, version 3.\n"
    "The notices and licenses of all its components are in _internal/notices.\n",
    encoding="utf-8",
)
