"""Runs the GUI on `site_store`, and measures the first use of each view."""

import asyncio
import os
import time
from functools import partial

from PySide6.QtWidgets import QComboBox, QTabBar

from crawlmon.cli import main
from crawlmon.gui import app
from crawlmon.store.pages import build_page_id
from tests.benchmarks.window_probe import InstrumentedSession

# That of `site_store`, whose imports would load modules that the window loads on first use.
_CHANGED_PAGE_INDEX = 25
_SAMPLE_INTERVAL_SECONDS = 0.005
_IDLE_SECONDS = 0.4  # Exceeds the delays with which views defer a query.


def _select_tab(parent, title):
    """Select the first visible tab under `parent` whose text starts with `title`."""
    tab_bar, index = next(
        (tab_bar, index)
        for tab_bar in parent.findChildren(QTabBar)
        for index in range(tab_bar.count())
        if tab_bar.isVisible() and tab_bar.tabText(index).startswith(title)
    )
    tab_bar.setCurrentIndex(index)


def _select_clean_text(parent):
    next(
        combo_box
        for combo_box in parent.findChildren(QComboBox)
        if combo_box.isVisible() and combo_box.findText("Clean text") >= 0
    ).setCurrentText("Clean text")


class FeatureSession(InstrumentedSession):
    async def wait_until_painted(self):
        await asyncio.sleep(3)  # Lets the engine start.
        return {}

    async def measure_crawl_views(self):
        """Requires a window that started on the site."""
        widget = self.window.central_widget
        crawl_id = max(self.workspace.crawls)
        page_id = build_page_id(crawl_id, _CHANGED_PAGE_INDEX)
        assert widget.site_page.isVisible()
        return await self._measure_actions(
            {
                "open the run": lambda: widget.show_crawl(crawl_id),
                "select a page": lambda: widget.crawl_tabs.show_page(page_id),
                "clean text": lambda: _select_clean_text(widget),
                **{
                    title: partial(_select_tab, widget, title)
                    for title in ("History", "Links", "Audit", "Changes")
                },
                "export estimate, changes": lambda: widget.crawl_tabs.open_export_dialog(),
            }
        )

    async def measure_site_views(self):
        """Requires a window that started on a run, as it does after `measure_crawl_views`."""
        widget = self.window.central_widget
        (site_id,) = self.workspace.sites
        assert widget.crawl_tabs.isVisible()
        return await self._measure_actions(
            {
                "open the site": lambda: widget.show_site(site_id),
                **{
                    f"site, {title}": partial(_select_tab, widget, title)
                    for title in ("Snapshot", "Stale", "Runs", "Actions")
                },
                "export estimate, snapshot": lambda: widget.site_page._export_snapshot(),
            }
        )

    async def _measure_actions(self, actions):
        return {label: await self._measure_until_idle(action) for label, action in actions.items()}

    async def _measure_until_idle(self, action):
        """Call `action`, and sample the event loop until the tasks that followed have finished."""
        initial_tasks = asyncio.all_tasks()
        initial_cpu_seconds = sum(os.times()[:4])
        metrics = {"stall": 0, "stall_cpu": 0}
        busy_at = sampled_at = time.perf_counter()
        thread_seconds = time.thread_time()
        action()
        while sampled_at - busy_at < _IDLE_SECONDS:
            await asyncio.sleep(_SAMPLE_INTERVAL_SECONDS)
            now = time.perf_counter()
            metrics["stall"] = max(metrics["stall"], (now - sampled_at - _SAMPLE_INTERVAL_SECONDS) * 1e3)
            metrics["stall_cpu"] = max(metrics["stall_cpu"], (time.thread_time() - thread_seconds) * 1e3)
            sampled_at, thread_seconds = now, time.thread_time()
            if asyncio.all_tasks() - initial_tasks:
                busy_at = now
        return metrics | {"cpu_seconds": sum(os.times()[:4]) - initial_cpu_seconds}


if __name__ == "__main__":
    app.Session = FeatureSession
    main([])
