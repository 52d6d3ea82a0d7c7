"""License notices for every component of a bundle."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from PySide6.QtCore import qVersion

_QT_NOTICE_TEMPLATE = """\
crawlmon uses Qt {qt} and Qt for Python (PySide6 and Shiboken) {pyside}, unmodified.
Copyright (C) The Qt Company Ltd. and other contributors.

They are used under the GNU Lesser General Public License, version 3: see Qt/LGPL-3.0.txt, and
Qt/GPL-3.0.txt, which it builds on. They come without any warranty.

They are shared libraries, in the bundle's directories PySide6 and shiboken6. You may replace them with
versions of your own, and reverse-engineer crawlmon to debug such changes.

Source of Qt:             https://download.qt.io/archive/qt/
Source of Qt for Python:  https://download.qt.io/official_releases/QtForPython/pyside6/
Third-party code in Qt:   https://doc.qt.io/qt-6/licenses-used-in-qt.html

The bundle also contains these components. The directory of the same name has each one's license texts.

"""


def write_notices(output_directory: Path, bundled_files: Iterable[str]) -> None:
    """Write the notices to `output_directory`. `bundled_files` are the source paths of the bundled files."""
    shutil.rmtree(output_directory, ignore_errors=True)
    shutil.copytree(Path(__file__).with_name("licenses"), output_directory / "Qt")
    files = {Path(file).resolve() for file in bundled_files}
    python_license_paths = [
        Path(sysconfig.get_path("stdlib")) / "LICENSE.txt",
        Path(sys.base_prefix) / "LICENSE.txt",
    ]
    license_paths_by_component = {
        f"Python {sys.version.split()[0]}": python_license_paths,
        **_find_package_licenses(files),
        **_find_system_library_licenses(files),
    }
    for name, license_paths in license_paths_by_component.items():
        for license_path in filter(Path.is_file, license_paths):
            (output_directory / name).mkdir(exist_ok=True)
            shutil.copy(license_path, output_directory / name)
    qt_notice = _QT_NOTICE_TEMPLATE.format(qt=qVersion(), pyside=metadata.version("PySide6-Essentials"))
    (output_directory / "README.txt").write_text(
        qt_notice + "".join(f"{name}\n" for name in license_paths_by_component), encoding="utf-8"
    )


def _find_package_licenses(files: set[Path]) -> dict[str, list[Path]]:
    license_paths_by_component = {}
    for package in sorted(metadata.distributions(), key=lambda package: package.name.lower()):
        package_files = [Path(str(file.locate())).resolve() for file in package.files or ()]
        if package.name != "crawlmon" and not files.isdisjoint(package_files):
            license_paths = [
                file for file in package_files if re.match("(?i)licen[cs]e|copying|notice", file.name)
            ]
            license_paths_by_component[f"{package.name} {package.version}"] = license_paths
    return license_paths_by_component


def _find_system_library_licenses(files: set[Path]) -> dict[str, list[Path]]:
    """Map each bundled shared library outside the Python environment to its Debian copyright files."""
    environment_directory = Path(sys.prefix).resolve()
    license_paths_by_component = {}
    for file in sorted(files):
        if ".so." in file.name and not file.is_relative_to(environment_directory):
            license_paths_by_component[file.name] = [
                Path("/usr/share/doc", package_name, "copyright")
                for package_name in _find_debian_packages(file)
            ]
    return license_paths_by_component


def _find_debian_packages(file: Path) -> list[str]:
    if not shutil.which("dpkg-query"):
        return []
    process = subprocess.run(["dpkg-query", "--search", f"*/{file.name}"], capture_output=True, text=True)
    return [line.partition(":")[0] for line in process.stdout.splitlines()]
