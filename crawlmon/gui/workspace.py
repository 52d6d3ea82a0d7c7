"""State shared by all widgets: the store, the secret store, the crawl cache and background tasks."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib import import_module
from typing import Any

from PySide6.QtCore import QObject, Signal

from crawlmon.gui.widgets.timers import create_timer
from crawlmon.model import Crawl, Severity, Source
from crawlmon.model.site import Site, SiteRun
from crawlmon.net.http_client import get_ssl_context
from crawlmon.providers import REMOTE_PROVIDERS
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_summary import CrawlSummary, summarize_stored_crawl
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.store.errors import STORAGE_ERRORS, USER_FACING_ERRORS, format_error
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import TaskSet, run_in_thread

RECENT_RUN_COUNT = 3
_STORE_POLL_INTERVAL_MS = 150
_TICK_INTERVAL_MS = 1000


class Workspace(QObject):
    """Use `store` only on the GUI thread and for short queries. The constructor can raise StoreError."""

    crawls_changed = Signal(list)  # IDs of added, changed or deleted crawls, after `crawls` is updated.
    store_changed = Signal()  # Emitted after any commit: a delivery, source, setting or heartbeat.
    sites_changed = Signal(list)  # IDs of added, changed or removed sites. Empty if only a run changed.
    sources_changed = Signal()
    ticked = Signal()  # Emitted every `_TICK_INTERVAL_MS`, for time-dependent state.
    message_posted = Signal(str, str)  # The text of a message for the user, and its `Severity` value.
    crawl_requested = Signal(int)  # Emit a crawl ID to display that crawl in the main window.
    audit_requested = Signal(int)  # Emit a crawl ID to display that crawl's Audit tab.
    site_requested = Signal(int)  # Emit a site ID to display that site in the main window.
    source_requested = Signal(str)  # Emit a source name to open that source's dialog.
    closing = Signal()  # Emitted before `store` is closed.

    def __init__(
        self, data_directory: DataDirectory, secret_store: SecretStore, *, is_simulated: bool = False
    ) -> None:
        super().__init__()
        self.data_directory = data_directory
        self.secret_store = secret_store
        self.is_simulated = is_simulated
        self.store = Store(data_directory)
        self.sources: dict[str, Source] = {}  # Those that the user configured.
        self.available_sources: dict[str, Source] = {}  # Also the built-in crawler.
        self.sites: dict[int, Site] = {}  # In order of name.
        self._sites_version: object = None
        self._recent_runs: dict[int, list[SiteRun]] = {}  # By site ID, loaded on demand.
        self._hidden_crawls: dict[int, Crawl | None] = {}  # Loaded on demand.
        self._crawl_cache = self.store.crawls.create_cache()
        self._tasks = TaskSet(self.report_unexpected_error)
        self._data_version = 0
        self._has_read_error = False
        self._poll_timer = create_timer(self, _STORE_POLL_INTERVAL_MS, self._refresh_if_changed)
        self._tick_timer = create_timer(self, _TICK_INTERVAL_MS, self.ticked.emit)
        self.refresh()
        self._poll_timer.start()
        self._tick_timer.start()

    @property
    def context(self) -> AppContext:
        return AppContext(self.store, self.secret_store)

    @property
    def crawls(self) -> dict[int, Crawl]:
        return self._crawl_cache.crawls

    def get_crawl(self, crawl_id: int) -> Crawl | None:
        """Unlike `crawls`, this includes hidden crawls, such as the snapshot of a site."""
        if crawl := self.crawls.get(crawl_id):
            return crawl
        if crawl_id not in self._hidden_crawls:
            crawl = self.store.crawls.get_by_id(crawl_id)
            self._hidden_crawls[crawl_id] = crawl if crawl and crawl.is_hidden else None
        return self._hidden_crawls[crawl_id]

    def get_recent_runs(self, site_id: int) -> list[SiteRun]:
        """Return the last `RECENT_RUN_COUNT` runs of the site, newest first."""
        if site_id not in self._recent_runs:
            self._recent_runs[site_id] = self.store.sites.list_runs(site_id, RECENT_RUN_COUNT)
        return self._recent_runs[site_id]

    def get_crawl_summary(self, crawl: Crawl, now: float) -> CrawlSummary:
        return summarize_stored_crawl(self.store, crawl, now)

    def refresh(self) -> None:
        """Reload the cached state. Required after a write through `store`, which polling cannot detect."""
        self._data_version = self.store.get_data_version()
        sources = {source.name: source for source in self.store.sources.list_available()}
        changed_crawl_ids = self._crawl_cache.refresh()
        for crawl_id in changed_crawl_ids:
            self._hidden_crawls.pop(crawl_id, None)
        changed_site_ids = self._reload_sites()
        if sources != self.available_sources:
            self.available_sources = sources
            self.sources = {
                name: source for name, source in sources.items() if source.provider in REMOTE_PROVIDERS
            }
            self.sources_changed.emit()
        if changed_crawl_ids:
            self.crawls_changed.emit(changed_crawl_ids)
        if changed_site_ids is not None:
            self.sites_changed.emit(changed_site_ids)
        self.store_changed.emit()

    def show_message(self, text: str, severity: Severity = Severity.GOOD) -> None:
        self.message_posted.emit(text, str(severity))

    def show_error(self, text: str) -> None:
        self.show_message(text, Severity.BAD)

    def start_task(
        self,
        name: str,
        coroutine: Coroutine[Any, Any, object],
        on_error: Callable[[str], object] | None = None,
    ) -> asyncio.Task[None]:
        """Run `coroutine` as a task. `USER_FACING_ERRORS` go to `on_error` (default: `show_error`)."""

        async def run_and_report_errors() -> None:
            try:
                await coroutine
                self.refresh()
            except USER_FACING_ERRORS as error:
                (on_error or self.show_error)(format_error(error))

        task = self._tasks.start(name, run_and_report_errors())
        task.add_done_callback(lambda _: coroutine.close())  # The task may be cancelled before it starts.
        return task

    async def run_in_store[T](self, operation: Callable[[Store], T]) -> T:
        """Run `operation` (a write or a slow read) on a worker thread, so the GUI never blocks on a lock."""
        result = await run_in_store(self.data_directory, operation)
        self._refresh_if_changed()
        return result

    async def run_in_context[T](self, operation: Callable[[AppContext], T]) -> T:
        """Like `run_in_store`, for an `operation` that also uses the secret store."""
        return await self.run_in_store(lambda store: operation(AppContext(store, self.secret_store)))

    async def preload_http_client(self) -> None:
        """Await this before calling a provider: loading the HTTP client would block the GUI thread."""
        await run_in_thread(_load_http_client)

    def report_unexpected_error(self, error: BaseException) -> None:
        """Report a logged `error`. Its text may contain secrets, so only `STORAGE_ERRORS` are quoted."""
        if isinstance(error, STORAGE_ERRORS):
            self.show_error(format_error(error))
        else:
            log_directory = self.data_directory.log_directory
            self.show_error(f"Unexpected error ({type(error).__name__}). See the log in {log_directory}.")

    async def close(self) -> None:
        self._poll_timer.stop()
        self._tick_timer.stop()
        self.closing.emit()
        await self._tasks.close()
        self.store.close()

    def _reload_sites(self) -> list[int] | None:
        """Return the IDs of the changed sites, or None if no site and no run has changed."""
        if (version := self.store.sites.get_version()) == self._sites_version:
            return None
        old_sites, self.sites = self.sites, {site.id: site for site in self.store.sites.list_all()}
        self._sites_version = version
        self._recent_runs.clear()
        return [
            site_id for site_id in old_sites | self.sites if old_sites.get(site_id) != self.sites.get(site_id)
        ]

    def _refresh_if_changed(self) -> None:
        try:
            if self.store.get_data_version() != self._data_version:
                self.refresh()
        except STORAGE_ERRORS as error:
            if not self._has_read_error:
                self.show_error(format_error(error))
            self._has_read_error = True
        else:
            self._has_read_error = False


def _load_http_client() -> None:
    get_ssl_context()
    for module_name in ("httpcore", "anyio._backends._asyncio"):  # httpx imports these on its first request.
        with suppress(ImportError):  # Neither is part of its public API.
            import_module(module_name)
