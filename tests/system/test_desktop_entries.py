import configparser
import json
import os
import plistlib
import subprocess
import sys
from pathlib import Path

import pytest

from crawlmon.system.desktop_entries import FreedesktopIntegration, MacOSIntegration
from crawlmon.system.processes import build_command_line
from tests.support.wait import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Reads the entries of a Linux desktop.")
SPECIAL_CHARACTER_ARGUMENTS = ['/my "apps"/100% $HOME\\bin`x`/příklad', "--tray"]


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


def read_entry_fields(entry_path):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(entry_path.read_text(encoding="utf-8"))
    return parser["Desktop Entry"]


def build_argument_recorder_command(record_path):
    script = "import json, sys; open(sys.argv[1], 'w').write(json.dumps(sys.argv[2:]))"
    return [sys.executable, "-c", script, str(record_path), *SPECIAL_CHARACTER_ARGUMENTS]


@linux_only
def test_desktop_command_sets_launcher_and_autostart_independently(app, tmp_path):
    launcher_path = tmp_path / "applications/crawlmon.desktop"
    autostart_path = tmp_path / "autostart/crawlmon.desktop"
    assert (
        app.run_command("desktop").stdout
        == "crawlmon is not in the applications menu.\nIt does not start at login.\n"
    )
    app.run_command("desktop --launcher --at-login")
    subprocess.run(["desktop-file-validate", launcher_path, autostart_path], check=True)
    assert Path(read_entry_fields(launcher_path)["Icon"]).is_file()
    assert read_entry_fields(launcher_path)["TryExec"] == build_command_line()[0]
    assert read_entry_fields(autostart_path)["Exec"] == read_entry_fields(launcher_path)["Exec"] + " --tray"
    assert app.run_command("desktop --not-at-login").stdout.startswith(
        "crawlmon is in the applications menu."
    )
    assert launcher_path.exists()
    assert not autostart_path.exists()


@linux_only
def test_exec_field_preserves_special_characters(tmp_path):
    entry_path = tmp_path / "crawlmon.desktop"
    record_path = tmp_path / "arguments.json"
    FreedesktopIntegration().write_entry(entry_path, build_argument_recorder_command(record_path))
    subprocess.run(["gio", "launch", entry_path], check=True, env={"PATH": os.environ["PATH"]})
    assert (
        json.loads(wait_until(lambda: record_path.exists() and record_path.read_text()))
        == SPECIAL_CHARACTER_ARGUMENTS
    )


@linux_only
def test_desktop_command_reports_unwritable_path(app, tmp_path):
    (tmp_path / "autostart").touch()
    result = app.run_command("desktop --at-login")
    assert result.exit_code == 1
    assert str(tmp_path / "autostart") in result.stderr


def test_macos_entries_are_valid_and_removable(tmp_path):
    desktop = MacOSIntegration()
    record_path = tmp_path / "arguments.json"
    desktop.set_entry(desktop.autostart_path, True, "--tray")
    assert plistlib.loads(desktop.autostart_path.read_bytes())["ProgramArguments"] == build_command_line(
        "--tray"
    )

    desktop.write_entry(desktop.launcher_path, build_argument_recorder_command(record_path))
    bundle_info = plistlib.loads((desktop.launcher_path / "Contents/Info.plist").read_bytes())
    icon_path = desktop.launcher_path / "Contents/Resources" / bundle_info["CFBundleIconFile"]
    assert icon_path.read_bytes().startswith(b"icns")
    subprocess.run([desktop.launcher_path / "Contents/MacOS" / bundle_info["CFBundleExecutable"]], check=True)
    assert json.loads(record_path.read_text()) == SPECIAL_CHARACTER_ARGUMENTS
    desktop.set_entry(desktop.launcher_path, False)
    assert not desktop.launcher_path.exists()
