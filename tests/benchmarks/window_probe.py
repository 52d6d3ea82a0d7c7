"""Runs the GUI with an instrumented session that reads commands from stdin and prints JSON results."""

import asyncio
import json
import statistics
import sys
import time
from random import Random

from PySide6.QtCore import Qt

from crawlmon.cli import main
from crawlmon.gui import app
from crawlmon.gui.widgets.timers import create_timer
from crawlmon.store.pages import build_page_id
from crawlmon.utils.async_tasks import run_in_thread


class InstrumentedSession(app.Session):
    def __init__(self, workspace):
        super().__init__(workspace)
        self.window.resize(1400, 860)
        workspace.start_task("probe", self._process_commands())

    @property
    def page_table(self):
        from crawlmon.gui.crawl.pages_tab import PagesTab

        return self.window.central_widget.crawl_tabs.get_tab(PagesTab).page_table

    async def _process_commands(self):
        try:
            while command := (await run_in_thread(sys.stdin.readline)).strip():
                print(json.dumps(await getattr(self, command)()), flush=True)
        finally:
            self.lifecycle.quit_app()

    async def wait_until_painted(self):
        """Wait until every visible row has been loaded and painted."""
        table = self.page_table.table
        while not (  # noqa: ASYNC110
            self.page_table._displayed_query
            and table.row_count
            and all(table.get_cells(row) for row in self._iter_visible_rows())
        ):
            await asyncio.sleep(0.001)
        self.window.repaint()
        return {}

    async def measure_actions(self):
        from crawlmon.store.index import SortKey

        large_crawl = self.workspace.store.crawls.resolve_reference("large")
        other_crawl_ids = [crawl_id for crawl_id in self.workspace.crawls if crawl_id != large_crawl.id][:5]
        central_widget = self.window.central_widget
        rng = Random(0)
        switch_durations, sort_durations, jump_durations = [], [], []
        for crawl_id in other_crawl_ids:
            await self._measure_action(central_widget.show_crawl, crawl_id)
            switch_durations.append(await self._measure_action(central_widget.show_crawl, large_crawl.id))
        for sort_key in (SortKey.URL, SortKey.TITLE, SortKey.STATUS, SortKey.WORD_COUNT):
            sort_durations.append(await self._measure_action(self.page_table.sort_by, sort_key))
            jump_durations += [
                await self._measure_action(
                    self.page_table.table.scroll_to_row, rng.randrange(large_crawl.page_count)
                )
                for _ in range(3)
            ]
        return {
            "switch": statistics.median(switch_durations),
            "sort": statistics.median(sort_durations),
            "jump": statistics.median(jump_durations),
        }

    async def follow_soak_crawl(self):
        self.window.central_widget.show_crawl(self.workspace.store.crawls.resolve_reference("soak").id)
        self.page_table.set_following(True)
        return await self.wait_until_painted()

    async def measure_display_lag(self):
        """Measure page display lag and event loop stalls, in ms, until the next line on stdin."""
        self.page_table.set_following(True)
        lags, stalls, stall_cpu_times = [], [], []
        displayed_row_count = self.page_table.table.row_count
        previous_time = time.perf_counter()
        previous_cpu_time = time.thread_time()

        def record_sample():
            nonlocal displayed_row_count, previous_time, previous_cpu_time
            stalls.append(time.perf_counter() - previous_time)
            stall_cpu_times.append(time.thread_time() - previous_cpu_time)
            if self.page_table.table.row_count > displayed_row_count:
                (oldest_new_page,) = self.workspace.store.pages.list_by_ids(
                    [build_page_id(self.page_table.crawl_id, displayed_row_count)]
                )
                lags.append(time.time() - oldest_new_page.received_at)
                displayed_row_count = self.page_table.table.row_count
            previous_time = time.perf_counter()
            previous_cpu_time = time.thread_time()

        await self._repeat_until_input(record_sample, 4)
        return {
            "median_lag": statistics.median(lags) * 1e3,
            "max_lag": max(lags) * 1e3,
            "max_stall": max(stalls) * 1e3,
            "max_stall_cpu": max(stall_cpu_times) * 1e3,
        }

    async def scroll_continuously(self):
        """Scroll three rows per frame, like a mouse wheel, until the next line on stdin."""
        self.page_table.set_following(False)
        table = self.page_table.table
        await self._repeat_until_input(
            lambda: table.scroll_to_row((table.visible_rows.start + 3) % (table.row_count - 50)), 16
        )
        return {}

    async def _repeat_until_input(self, callback, interval_ms):
        timer = create_timer(self.window, interval_ms, callback)
        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.start()
        await run_in_thread(sys.stdin.readline)
        timer.stop()

    async def _measure_action(self, action, *arguments):
        await asyncio.sleep(0.3)
        started_at = time.perf_counter()
        action(*arguments)
        await self.wait_until_painted()
        return (time.perf_counter() - started_at) * 1e3

    def _iter_visible_rows(self):
        return (row for row in self.page_table.table.visible_rows if row < self.page_table.table.row_count)


if __name__ == "__main__":
    app.Session = InstrumentedSession
    main([])
