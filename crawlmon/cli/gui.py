"""Commands that open the window, on the user's data directory or on the demo's."""

import os
import sys
import tempfile
from pathlib import Path

import click

from crawlmon.cli.output import print_stderr
from crawlmon.gui.lifecycle.single_instance import acquire_window_lock
from crawlmon.model import CrawlmonError
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore


def open_window(start_in_tray: bool = False) -> None:
    data_directory = DataDirectory.from_environment()
    with acquire_window_lock(data_directory) as is_first_instance:
        if is_first_instance:
            _require_qt_display()
            from crawlmon.gui import app

            app.run_application(data_directory, SecretStore(data_directory), start_in_tray=start_in_tray)
        else:
            print_stderr("crawlmon is already open, so its window was activated.")


@click.command("demo")
def run_demo_command() -> None:
    """Open the window on simulated crawls, in a temporary data directory."""
    _require_qt_display()
    from crawlmon.gui import app
    from crawlmon.gui.demo import Demo

    with tempfile.TemporaryDirectory(
        prefix="crawlmon-demo-", ignore_cleanup_errors=True
    ) as temporary_directory:
        data_directory = DataDirectory(Path(temporary_directory).resolve())
        with Demo(data_directory) as demo:
            app.run_application(data_directory, demo.secret_store, demo=demo)


def _require_qt_display() -> None:
    """Raise CrawlmonError if there is no display or Qt cannot be imported. Qt would abort with no advice."""
    hint = "`crawlmon serve` receives webhooks without a window."
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        raise CrawlmonError(f"No display is available: DISPLAY and WAYLAND_DISPLAY are not set. {hint}")
    try:
        from crawlmon.gui import theme  # noqa: F401
    except ImportError as error:
        raise CrawlmonError(f"Qt cannot be loaded: {error}. Install that system library. {hint}") from error
