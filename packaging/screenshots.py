"""Regenerate the screenshots in docs/images from the demo. Takes about a minute, and needs no display."""

import asyncio
import os
import tempfile
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["QT_SCALE_FACTOR"] = "1.5"

import qasync  # type: ignore[import-untyped, unused-ignore]
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QApplication, QTableView

from crawlmon.gui import theme
from crawlmon.gui.app import Application, Session
from crawlmon.gui.demo import Demo
from crawlmon.gui.lifecycle.gc_control import GarbageCollector
from crawlmon.gui.workspace import Workspace
from crawlmon.system.data_directory import DataDirectory

IMAGE_DIRECTORY = Path(__file__).parent.parent / "docs" / "images"
_CRAWL_DURATION_SECONDS = 50
_AUDIT_DURATION_SECONDS = 8


async def capture_screenshots(app: QApplication, demo: Demo, session: Session) -> None:
    window = session.window

    async def save_screenshot(name: str) -> None:
        await asyncio.sleep(1.5)
        window.central_widget.toast.clear()
        window.grab().save(str(IMAGE_DIRECTORY / f"{name}.png"))
        print(IMAGE_DIRECTORY / f"{name}.png")

    window.resize(1400, 860)
    window.show()
    session.engine_monitor.start()
    session.run_demo(demo)
    try:
        await asyncio.sleep(_CRAWL_DURATION_SECONDS)
        await save_screenshot("window")
        theme.apply_color_scheme(app, theme.DARK_SCHEME)
        window.central_widget.show_site(min(session.workspace.sites))
        window.site_actions.audit_action.trigger()
        await asyncio.sleep(_AUDIT_DURATION_SECONDS)
        await save_screenshot("audit-dark")
        theme.apply_color_scheme(app, theme.LIGHT_SCHEME)
        window.central_widget.toggle_deliveries(show_rejected=False)
        await asyncio.sleep(1)
        window.central_widget.deliveries_view.findChild(QTableView).selectRow(2)
        await save_screenshot("deliveries")
        window.central_widget.show_site(min(session.workspace.sites))
        await save_screenshot("site")
    finally:
        await session.close()


def main() -> None:
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    GarbageCollector()
    app = Application()
    app.setFont(QFont("Inter", 10))
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        Demo(DataDirectory(Path(temporary_directory))) as demo,
        qasync.QEventLoop(app) as loop,
    ):
        asyncio.set_event_loop(loop)
        session = Session(
            Workspace(DataDirectory(Path(temporary_directory)), demo.secret_store, is_simulated=True)
        )
        session.lifecycle.notifier.notification_ready.disconnect()
        loop.run_until_complete(capture_screenshots(app, demo, session))


if __name__ == "__main__":
    main()
