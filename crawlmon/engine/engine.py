"""The engine: runs the receiver, poller, ingress and maintenance supervisor on one event loop."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from crawlmon.engine.automation.action_dispatcher import ActionDispatcher
from crawlmon.engine.automation.alert_monitor import AlertMonitor
from crawlmon.engine.automation.component import EngineComponent
from crawlmon.engine.automation.scheduler import SiteScheduler
from crawlmon.engine.event_logger import EventLogger
from crawlmon.engine.ingress.manager import IngressManager
from crawlmon.engine.polling.discovery import run_discovery_loop
from crawlmon.engine.polling.runtime import PollingRuntime
from crawlmon.engine.receiver.handler import WebhookHandler
from crawlmon.engine.receiver.http_protocol import DEFAULT_CONNECTION_LIMITS, ConnectionLimits
from crawlmon.engine.receiver.ingest import reverify_rejected_deliveries
from crawlmon.engine.receiver.server_manager import ServerManager
from crawlmon.engine.source_registry import ActiveSource
from crawlmon.engine.status_publisher import StatusPublisher, StatusSnapshot
from crawlmon.ipc.engine_lock import write_storage_error
from crawlmon.ipc.supervisor import ProcessSupervisor
from crawlmon.model import Secrets, Settings
from crawlmon.net.ports import BindError
from crawlmon.services.context import AppContext
from crawlmon.services.ingress import NGROK_TOKEN_KEYRING_ENTRY
from crawlmon.store.errors import STORAGE_ERRORS, StoreError
from crawlmon.system.clock_jump import ClockJumpDetector
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.system.sleep_inhibitor import SleepInhibitor, should_prevent_sleep
from crawlmon.utils.async_tasks import TaskSet

log = logging.getLogger(__name__)

_TICK_INTERVAL_SECONDS = 0.2
_MAINTENANCE_START_DELAY_SECONDS = 1.0  # Keeps the maintenance process from competing with GUI startup.


class Engine:
    """`host` and `port` override the settings.

    If the first bind fails, `run` raises BindError when `fail_on_bind_error` is true. Otherwise the engine
    keeps polling and retries the bind.
    """

    def __init__(
        self,
        data_directory: DataDirectory,
        secret_store: SecretStore,
        *,
        host: str | None = None,
        port: int | None = None,
        fail_on_bind_error: bool = True,
        on_listening: Callable[[str], object] = lambda _: None,
        clock: Callable[[], float] = time.time,
        connection_limits: ConnectionLimits = DEFAULT_CONNECTION_LIMITS,
    ) -> None:
        self._secret_store = secret_store
        self._host = host
        self._port = port
        self._fail_on_bind_error = fail_on_bind_error
        self._on_listening = on_listening
        self._clock = clock
        self._runtime = PollingRuntime(
            data_directory,
            secret_store,
            on_storage_error=partial(write_storage_error, data_directory),
            on_source_ready=self._on_source_ready,
        )
        webhook_handler = WebhookHandler(self._runtime.sources, self._runtime.writer)
        self._status_publisher = StatusPublisher(self._runtime.writer)
        self._server_manager = ServerManager(webhook_handler, self._status_publisher, connection_limits)
        self._ingress_manager = IngressManager(
            data_directory,
            secret_store,
            webhook_handler,
            on_endpoint_lost=self._runtime.poller.schedule_immediate_polls,
        )
        self._event_logger = EventLogger(self._runtime.store)
        self._components: list[EngineComponent] = [
            SiteScheduler(AppContext(self._runtime.store, secret_store)),
            ActionDispatcher(self._runtime.store),
            AlertMonitor(self._runtime.store, secret_store),
        ]
        self._sleep_inhibitor = SleepInhibitor()
        self._maintenance_supervisor = ProcessSupervisor(data_directory, "maintenance")
        self._maintenance_start_at = time.monotonic() + _MAINTENANCE_START_DELAY_SECONDS
        self._tasks = TaskSet()
        self._stop_requested = asyncio.Event()
        self._clock_jump_detector = ClockJumpDetector()
        self._settings = self._runtime.store.key_values.get(Settings)
        self._source_tasks: dict[ActiveSource, asyncio.Task[None]] = {}

    def stop(self) -> None:
        self._stop_requested.set()

    def set_session_secrets(self, session_secrets: dict[str, Secrets]) -> None:
        """Replace the in-memory secrets sent by the GUI, and reload each source whose secrets changed."""
        previous_secrets = self._secret_store.session_secrets
        self._secret_store.session_secrets = session_secrets
        for name in previous_secrets.keys() | session_secrets.keys():
            if previous_secrets.get(name) != session_secrets.get(name):
                self._runtime.sources.invalidate_source(name)
        self._runtime.sources.refresh()
        if previous_secrets.get(NGROK_TOKEN_KEYRING_ENTRY) != session_secrets.get(NGROK_TOKEN_KEYRING_ENTRY):
            self._ingress_manager.on_token_changed()

    async def run(self) -> None:
        async with self._runtime:
            try:
                while not self._stop_requested.is_set():
                    with suppress(*STORAGE_ERRORS):  # GroupCommitWriter reports these.
                        await self._tick(self._clock())
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._stop_requested.wait(), _TICK_INTERVAL_SECONDS)
            finally:
                self._sleep_inhibitor.set_enabled(False)
                for component in self._components:
                    await component.close()
                await self._ingress_manager.close()
                await self._server_manager.close()
                await self._status_publisher.publish_status(self._get_status_snapshot())
                await self._tasks.close()
                self._maintenance_supervisor.stop()

    async def _tick(self, now: float) -> None:
        if self._clock_jump_detector.detect_jump(now):
            self._on_clock_jump()
        if self._runtime.tick(now):
            self._on_store_changed()
            self._event_logger.log_new_events(now)
        is_newly_bound = await self._ensure_listening(now)
        self._update_ingress_and_sleep_inhibitor(now)
        if is_newly_bound:
            await self._status_publisher.publish_status(self._get_status_snapshot())
            self._on_listening(f"listening on {self._server_manager.status.local_url}")
        self._status_publisher.publish_if_changed(self._get_status_snapshot())
        for component in self._components:
            component.tick(now)
        if time.monotonic() >= self._maintenance_start_at:
            self._maintenance_supervisor.start_if_due()

    def _on_clock_jump(self) -> None:
        log.info("Detected a resume from sleep or a clock jump. Polling all active crawls.")
        self._server_manager.reset_uptime_interval()
        self._ingress_manager.invalidate_status()
        self._runtime.poller.cancel_cycles()
        self._runtime.poller.schedule_immediate_polls()
        self._restart_source_tasks()

    def _on_store_changed(self) -> None:
        previous_settings = self._settings
        self._settings = self._runtime.store.key_values.get(Settings)
        if self._settings.auto_attach_jobs and not previous_settings.auto_attach_jobs:
            self._restart_source_tasks()
        for active_source in self._source_tasks.keys() - self._runtime.sources.by_name.values():
            self._source_tasks.pop(active_source).cancel()

    def _on_source_ready(self, active_source: ActiveSource) -> None:
        self._source_tasks[active_source] = self._tasks.start(
            f"reverification and discovery for {active_source.source.name}",
            self._run_source_task(active_source),
        )

    def _restart_source_tasks(self) -> None:
        for active_source, task in self._source_tasks.items():
            task.cancel()
            self._on_source_ready(active_source)

    async def _run_source_task(self, active_source: ActiveSource) -> None:
        with suppress(StoreError):
            await reverify_rejected_deliveries(self._runtime.store, self._runtime.writer, active_source)
        await run_discovery_loop(self._runtime.writer, active_source)

    async def _ensure_listening(self, now: float) -> bool:
        """Return True if this call bound the port."""
        port = self._settings.port if self._port is None else self._port
        is_newly_bound = await self._server_manager.ensure_listening(
            self._host or self._settings.host, port, now
        )
        if self._fail_on_bind_error and not is_newly_bound:
            raise BindError(self._server_manager.status.error_message, self._server_manager.status.free_port)
        self._fail_on_bind_error = False
        return is_newly_bound

    def _update_ingress_and_sleep_inhibitor(self, now: float) -> None:
        crawls = self._runtime.poller.active_crawls.values()
        expects_deliveries = any(crawl.expects_webhooks and not crawl.has_ended for crawl in crawls)
        self._ingress_manager.tick(
            self._settings, self._server_manager.status, now, expects_deliveries=expects_deliveries
        )
        self._sleep_inhibitor.set_enabled(
            self._settings.prevent_sleep and any(should_prevent_sleep(crawl, now) for crawl in crawls)
        )

    def _get_status_snapshot(self) -> StatusSnapshot:
        engine_status = replace(
            self._server_manager.status,
            keyring_error=self._runtime.sources.keyring_error,
            is_preventing_sleep=self._sleep_inhibitor.is_active,
        )
        return engine_status, self._ingress_manager.status
