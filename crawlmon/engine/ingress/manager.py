"""Applies the configured ingress mode and maintains its status."""

from collections.abc import Callable

from crawlmon.engine.ingress.health_monitor import HealthMonitor
from crawlmon.engine.ingress.messages import TunnelConfig
from crawlmon.engine.ingress.tunnel_supervisor import TunnelSupervisor
from crawlmon.engine.receiver.handler import WebhookHandler
from crawlmon.model import EngineStatus, IngressMode, IngressStatus, Reachability, Settings
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import TaskSet
from crawlmon.utils.urls import is_loopback, is_private


class IngressManager:
    """Calls `on_endpoint_lost` when a reachable URL becomes unreachable or is replaced."""

    def __init__(
        self,
        data_directory: DataDirectory,
        secret_store: SecretStore,
        webhook_handler: WebhookHandler,
        on_endpoint_lost: Callable[[], object],
    ) -> None:
        self.status = IngressStatus()
        self._webhook_handler = webhook_handler
        self._on_endpoint_lost = on_endpoint_lost
        self._tunnel_supervisor = TunnelSupervisor(data_directory, secret_store)
        self._tasks = TaskSet()
        self._health_monitor: HealthMonitor | None = None
        self._tunnel_config: TunnelConfig | None = None
        self._target_url: str | None = None

    def tick(
        self, settings: Settings, engine_status: EngineStatus, now: float, *, expects_deliveries: bool
    ) -> None:
        """Apply `settings` and update `status`. Call several times per second."""
        self._apply_settings(settings, engine_status.local_url)
        uses_custom_url = settings.ingress_mode is IngressMode.CUSTOM_URL and self._target_url
        public_url = settings.public_url if uses_custom_url else self._tunnel_supervisor.status.url
        if public_url != (self._health_monitor.url if self._health_monitor else ""):
            self._replace_health_monitor(
                public_url, now, is_new_hostname=settings.ingress_mode is IngressMode.CLOUDFLARED
            )
        if self._health_monitor:
            self._health_monitor.tick(now, expects_deliveries)
        previous_status = self.status
        self.status = self._build_status(settings, engine_status)
        is_reachable = self.status.reachability is Reachability.REACHABLE
        self._tunnel_supervisor.tick(now, is_reachable)
        if previous_status.reachability is Reachability.REACHABLE and not (
            is_reachable and self.status.url == previous_status.url
        ):
            self._on_endpoint_lost()

    def invalidate_status(self) -> None:
        """Probe on the next tick, and reset the tunnel's restart backoff."""
        self._tunnel_supervisor.reset_backoff()
        if self._health_monitor:
            self._health_monitor.invalidate_status()

    def on_token_changed(self) -> None:
        if self._tunnel_config and self._tunnel_config.ingress_mode is IngressMode.NGROK:
            self._tunnel_supervisor.set_config(self._tunnel_config)

    async def close(self) -> None:
        await self._tunnel_supervisor.close()
        await self._tasks.close()
        self.status = IngressStatus()

    def _apply_settings(self, settings: Settings, target_url: str | None) -> None:
        # `target_url` is None while the port is not bound. A tunnel would then expose another program.
        config = None
        if target_url and settings.ingress_mode is IngressMode.CLOUDFLARED:
            config = TunnelConfig(settings.ingress_mode, target_url)
        elif target_url and settings.ingress_mode is IngressMode.NGROK:
            config = TunnelConfig(settings.ingress_mode, target_url, settings.ngrok_domain)
        is_recheck_requested = settings.ingress_revision != self.status.revision
        # Keep a connected quick tunnel, because a new one would get a different URL.
        should_keep_tunnel = (
            settings.ingress_mode is IngressMode.CLOUDFLARED and self._tunnel_supervisor.status.url
        )
        if config != self._tunnel_config or (is_recheck_requested and not should_keep_tunnel):
            self._tunnel_supervisor.set_config(config)
        if is_recheck_requested or target_url != self._target_url:
            self.invalidate_status()
        self._tunnel_config = config
        self._target_url = target_url

    def _replace_health_monitor(self, public_url: str, now: float, *, is_new_hostname: bool) -> None:
        self._tasks.cancel()
        self._health_monitor = None
        if public_url:
            self._health_monitor = HealthMonitor(
                public_url, self._webhook_handler, self._tasks, now, is_new_hostname=is_new_hostname
            )

    def _build_status(self, settings: Settings, engine_status: EngineStatus) -> IngressStatus:
        revision = settings.ingress_revision
        if settings.ingress_mode is IngressMode.POLLING:
            return IngressStatus(revision=revision)
        if monitor := self._health_monitor:
            hint = (
                _get_loopback_hint(monitor.url, engine_status)
                if monitor.reachability is Reachability.UNREACHABLE
                else ""
            )
            return IngressStatus(
                reachability=monitor.reachability,
                url=monitor.url,
                checked_at=monitor.checked_at,
                error_message=monitor.error_message + hint,
                revision=revision,
            )
        error_message = engine_status.error_message or self._tunnel_supervisor.status.error_message
        return IngressStatus(
            reachability=Reachability.UNREACHABLE if error_message else Reachability.CHECKING,
            error_message=error_message,
            revision=revision,
        )


def _get_loopback_hint(public_url: str, engine_status: EngineStatus) -> str:
    if (
        is_private(public_url)
        and not is_loopback(public_url)
        and engine_status.host in ("127.0.0.1", "::1", "localhost")
    ):
        return f" crawlmon listens only on {engine_status.host}. Set the host to 0.0.0.0 for LAN access."
    return ""
