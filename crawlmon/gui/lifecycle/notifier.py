"""Selects the events that trigger a notification, and merges those within one cooldown period."""

import time
from collections.abc import Callable

from msgspec import Struct
from PySide6.QtCore import QObject, Signal

from crawlmon.gui import presenter
from crawlmon.gui.site.presenter import INCIDENT_DESCRIPTIONS
from crawlmon.gui.widgets import to_single_line
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, CrawlmonError, CrawlState, Health, JobStatus
from crawlmon.store.events import EventReader
from crawlmon.utils.formatting import format_time, pluralize

NOTIFICATION_COOLDOWN_SECONDS = 30.0
SUBJECT_COOLDOWN_SECONDS = 3600.0
_MAX_LISTED_NOTIFICATIONS = 4
_FINISH_DESCRIPTIONS: dict[Health | None, str] = {
    Health.WARNING: "finished with warnings",
    Health.BAD: "finished with an unusable result",
}


class _Notification(Struct):
    title: str
    text: str
    ended_crawl: Crawl | None = None  # If set, the text includes a comparison with the previous crawl.


class Notifier(QObject):
    notification_ready = Signal(str, str)  # The title and the body, both as plain text.

    def __init__(self, workspace: Workspace, clock: Callable[[], float] = time.time) -> None:
        super().__init__(workspace)
        self.is_muted = False
        self._workspace = workspace
        self._clock = clock
        # Keyed by crawl ID, source name or "site ID", so that a later notification replaces an earlier one.
        self._pending_notifications: dict[int | str, _Notification] = {}
        self._cooldown_ends_at = 0.0
        self._notified_at: dict[tuple[int | str, str], float] = {}
        self._rejection_counts = {
            stats.source: stats.stored_count + stats.evicted_count
            for stats in workspace.store.rejected_deliveries.list_stats()
        }
        self._created_at = time.time()
        self._notified_run_ids: set[int] = set()
        self._has_store_changed = False
        self._event_reader = EventReader(workspace.store.events)
        workspace.crawls_changed.connect(self._discard_deleted_crawls)
        workspace.sites_changed.connect(self._check_runs)
        workspace.store_changed.connect(self._on_store_changed)
        workspace.ticked.connect(self._on_tick)

    def _read_events(self) -> None:
        if events := self._event_reader.read_new_events():
            self._workspace.refresh()  # The cached crawls may predate the events.
        for event in events:
            crawl = self._workspace.crawls.get(event.crawl_id)
            if not crawl or presenter.is_imported(crawl):
                continue
            if crawl.site_id is not None and event.state is CrawlState.RECONCILED:
                continue  # `_check_runs` reports the outcome, if it needs attention.
            description = _describe_state(crawl, event.state)
            if description and self._try_start_cooldown(crawl.id, description):
                text = self._workspace.get_crawl_summary(crawl, self._clock()).text
                title = f"{to_single_line(crawl.name)[:60]} {description}"
                self._pending_notifications[crawl.id] = _Notification(
                    title, text, crawl if crawl.reconciled else None
                )

    def _check_runs(self, site_ids: list[int]) -> None:
        for site in filter(None, map(self._workspace.sites.get, site_ids)):
            for run in self._workspace.get_recent_runs(site.id):
                description = INCIDENT_DESCRIPTIONS.get(run.status)
                is_new = (run.finished_at or 0) >= self._created_at and run.id not in self._notified_run_ids
                if description and is_new:
                    self._notified_run_ids.add(run.id)
                    if self._try_start_cooldown(subject := f"site {site.id}", description):
                        self._pending_notifications[subject] = _Notification(
                            f"A run of {site.name} {description}", f"{run.message} The snapshot is unchanged."
                        )

    def _discard_deleted_crawls(self, crawl_ids: list[int]) -> None:
        for crawl_id in crawl_ids:
            if crawl_id not in self._workspace.crawls:
                self._pending_notifications.pop(crawl_id, None)

    def _try_start_cooldown(self, subject: int | str, event: str) -> bool:
        """Return False if `event` was reported for `subject` within `SUBJECT_COOLDOWN_SECONDS`."""
        notified_at = self._notified_at.get((subject, event))
        if notified_at is not None and self._clock() - notified_at < SUBJECT_COOLDOWN_SECONDS:
            return False
        self._notified_at[subject, event] = self._clock()
        return True

    def _on_store_changed(self) -> None:
        self._has_store_changed = True

    def _check_rejections(self) -> None:
        previous_counts = self._rejection_counts
        self._rejection_counts = {}
        for stats in self._workspace.store.rejected_deliveries.list_stats():
            rejection_count = self._rejection_counts[stats.source] = stats.stored_count + stats.evicted_count
            if rejection_count > previous_counts.get(stats.source, 0) and self._try_start_cooldown(
                stats.source, "rejected"
            ):
                title = f"Deliveries to {stats.source} are being rejected"
                self._pending_notifications[stats.source] = _Notification(title, stats.last_reason or "")

    def _on_tick(self) -> None:
        if self._has_store_changed:
            self._has_store_changed = False
            self._read_events()
            self._check_rejections()
        if self.is_muted:
            self._pending_notifications.clear()
        if self._pending_notifications and self._clock() >= self._cooldown_ends_at:
            self._cooldown_ends_at = self._clock() + NOTIFICATION_COOLDOWN_SECONDS
            notifications = list(self._pending_notifications.values())
            self._pending_notifications.clear()
            self._workspace.start_task("notify", self._emit_notifications(notifications))

    async def _emit_notifications(self, notifications: list[_Notification]) -> None:
        if len(notifications) == 1:
            (notification,) = notifications
            text = f"{notification.text} {await self._format_changes(notification)}".strip()
            self.notification_ready.emit(notification.title, text)
            return
        lines = [
            f"{notification.title}. {await self._format_changes(notification)}".strip()
            for notification in notifications[:_MAX_LISTED_NOTIFICATIONS]
        ]
        if omitted_count := len(notifications) - len(lines):
            lines.append(f"And {omitted_count:,} more.")
        self.notification_ready.emit(pluralize(len(notifications), "update"), "\n".join(lines))

    async def _format_changes(self, notification: _Notification) -> str:
        from crawlmon.analysis import find_previous_crawl
        from crawlmon.workers.runner import run_comparison

        crawl = notification.ended_crawl
        if not (
            crawl
            and crawl.page_count
            and (previous_crawl := find_previous_crawl(self._workspace.crawls.values(), crawl))
        ):
            return ""
        try:
            comparison = await run_comparison(self._workspace.data_directory, previous_crawl.id, crawl.id)
        except CrawlmonError:
            return ""  # Notify without the comparison. The Changes tab displays the error.
        return f"Since {format_time(previous_crawl.started_at, self._clock())}: {comparison.summary}."


def _describe_state(crawl: Crawl, state: CrawlState) -> str:
    """Return the end of the notification title, or "" if `state` needs no notification."""
    match state, crawl.status:
        case CrawlState.STALLED, _:
            return "has stalled"
        case CrawlState.SUSPECT, _:
            return "is getting only suspect pages"
        case CrawlState.RECONCILED | CrawlState.BLOCKED, JobStatus.FAILED:
            return "failed"
        case CrawlState.RECONCILED, JobStatus.CANCELLED:
            return "was cancelled"
        case CrawlState.RECONCILED, _:
            return _FINISH_DESCRIPTIONS.get(crawl.health, "finished")
        case CrawlState.BLOCKED, JobStatus.RUNNING:
            return "needs attention"
        case CrawlState.BLOCKED, _:
            return "ended and needs attention"
    return ""
