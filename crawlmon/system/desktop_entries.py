"""Per-user launcher and autostart entries for freedesktop.org desktops, macOS and Windows."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

import platformdirs

from crawlmon.model import CrawlmonError
from crawlmon.system.processes import NO_CONSOLE_FLAGS, build_command_line
from crawlmon.system.resources import ICON_PATH

_DESCRIPTION = "Monitor long web crawls and export their pages"


class DesktopIntegration(ABC):
    launcher_path: Path
    autostart_path: Path

    def is_launcher_installed(self) -> bool:
        return self.launcher_path.exists()

    def set_launcher_installed(self, is_installed: bool) -> None:
        self.set_entry(self.launcher_path, is_installed)

    def is_autostart_enabled(self) -> bool:
        return self.autostart_path.exists()

    def set_autostart_enabled(self, is_enabled: bool) -> None:
        self.set_entry(self.autostart_path, is_enabled, "--tray")

    def set_entry(self, entry_path: Path, should_exist: bool, *arguments: str) -> None:
        try:
            if should_exist:
                entry_path.parent.mkdir(parents=True, exist_ok=True)
                self.write_entry(entry_path, build_command_line(*arguments))
            else:
                self.remove_entry(entry_path)
        except OSError as error:
            raise CrawlmonError(f"Cannot change {entry_path}: {error.strerror or error}.") from error

    @abstractmethod
    def write_entry(self, entry_path: Path, command: list[str]) -> None: ...

    def remove_entry(self, entry_path: Path) -> None:
        entry_path.unlink(missing_ok=True)


class FreedesktopIntegration(DesktopIntegration):
    def __init__(self) -> None:
        self.launcher_path = platformdirs.user_data_path() / "applications" / "crawlmon.desktop"
        self.autostart_path = platformdirs.user_config_path() / "autostart" / "crawlmon.desktop"

    def write_entry(self, entry_path: Path, command: list[str]) -> None:
        fields = {
            "Type": "Application",
            "Name": "crawlmon",
            "GenericName": "Crawl monitor",
            "Comment": _DESCRIPTION,
            "Icon": str(ICON_PATH),
            "TryExec": command[0],  # Hides the entry once crawlmon is uninstalled.
            "Exec": " ".join(map(_quote_exec_argument, command)),
            "Terminal": "false",
            "Categories": "Network;Monitor;",
            "StartupWMClass": "crawlmon",
        }
        lines = (
            f"{key}={value.replace('\\', '\\\\').replace('\n', '\\n')}\n" for key, value in fields.items()
        )
        entry_path.write_text("[Desktop Entry]\n" + "".join(lines), encoding="utf-8")


class MacOSIntegration(DesktopIntegration):
    IDENTIFIER = "local.crawlmon"

    def __init__(self) -> None:
        # Not crawlmon.app, which may be the bundle itself.
        self.launcher_path = Path.home() / "Applications" / "crawlmon launcher.app"
        self.autostart_path = Path.home() / "Library" / "LaunchAgents" / f"{self.IDENTIFIER}.plist"

    def write_entry(self, entry_path: Path, command: list[str]) -> None:
        if entry_path == self.autostart_path:
            launch_agent = {
                "Label": self.IDENTIFIER,
                "ProgramArguments": command,
                "ProcessType": "Interactive",
            }
            entry_path.write_bytes(plistlib.dumps(launch_agent | {"RunAtLoad": True}))
            return
        script_path, icon_path = (
            entry_path / "Contents/MacOS/crawlmon",
            entry_path / "Contents/Resources/crawlmon.icns",
        )
        for path in (script_path, icon_path):
            path.parent.mkdir(parents=True, exist_ok=True)
        script_path.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n", encoding="utf-8")
        script_path.chmod(0o755)
        shutil.copyfile(ICON_PATH.with_suffix(".icns"), icon_path)
        bundle_info = {
            "CFBundleName": "crawlmon",
            "CFBundleIdentifier": f"{self.IDENTIFIER}.launcher",
            "CFBundlePackageType": "APPL",
            "CFBundleExecutable": script_path.name,
            "CFBundleIconFile": icon_path.name,
        }
        (entry_path / "Contents/Info.plist").write_bytes(plistlib.dumps(bundle_info))

    def remove_entry(self, entry_path: Path) -> None:
        if entry_path.is_dir():
            shutil.rmtree(entry_path)
        super().remove_entry(entry_path)


class WindowsIntegration(DesktopIntegration):
    # The script reads its values from environment variables, so that no path needs quoting.
    _CREATE_SHORTCUT_SCRIPT = (
        "$ErrorActionPreference = 'Stop'; "
        "$link = (New-Object -ComObject WScript.Shell).CreateShortcut($env:LINK_PATH); "
        "$link.TargetPath = $env:LINK_TARGET; $link.Arguments = [string]$env:LINK_ARGUMENTS; "
        "$link.IconLocation = $env:LINK_ICON; $link.Save()"
    )

    def __init__(self) -> None:
        programs_directory = (
            platformdirs.user_data_path(roaming=True) / "Microsoft/Windows/Start Menu/Programs"
        )
        self.launcher_path = programs_directory / "crawlmon.lnk"
        self.autostart_path = programs_directory / "Startup" / "crawlmon.lnk"

    def write_entry(self, entry_path: Path, command: list[str]) -> None:
        gui_executable_name = "crawlmon-window.exe" if getattr(sys, "frozen", False) else "pythonw.exe"
        variables = {
            "LINK_PATH": str(entry_path),
            "LINK_TARGET": str(Path(command[0]).with_name(gui_executable_name)),
            "LINK_ARGUMENTS": subprocess.list2cmdline(command[1:]),
            "LINK_ICON": str(ICON_PATH.with_suffix(".ico")),
        }
        process = subprocess.run(
            ["powershell", "-NoProfile", "-NonInteractive", "-Command", self._CREATE_SHORTCUT_SCRIPT],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            creationflags=NO_CONSOLE_FLAGS,
        )
        if process.returncode:
            raise OSError(f"PowerShell exited with code {process.returncode}")


def get_desktop_integration() -> DesktopIntegration:
    if sys.platform == "darwin":
        return MacOSIntegration()
    if sys.platform == "win32":
        return WindowsIntegration()
    return FreedesktopIntegration()


def _quote_exec_argument(argument: str) -> str:
    """Quote `argument` by the rules of the Desktop Entry Specification, which differ from a shell's."""
    argument = argument.replace("%", "%%")
    if re.fullmatch(r"[\w%+,./:=@-]+", argument):
        return argument
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", argument) + '"'
