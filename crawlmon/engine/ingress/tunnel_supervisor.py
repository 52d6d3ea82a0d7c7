"""Starts the tunnel process, and restarts it when it exits or stays unreachable."""

import asyncio
import logging
import subprocess
from functools import partial
from typing import IO, cast

import msgspec

from crawlmon.engine.ingress.messages import TunnelConfig, TunnelStatus
from crawlmon.model import CrawlmonError, IngressMode
from crawlmon.services import ingress
from crawlmon.system import processes
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import TaskSet, run_in_thread
from crawlmon.utils.backoff import compute_backoff_seconds

log = logging.getLogger(__name__)

# After a long system sleep, cloudflared keeps reconnecting to a tunnel that Cloudflare has deleted.
UNHEALTHY_TIMEOUT_SECONDS = 120.0
_MAX_UNHEALTHY_TIMEOUT_SECONDS = 1800.0
_INITIAL_RESTART_DELAY_SECONDS = 1.0
_MAX_RESTART_DELAY_SECONDS = 300.0


class TunnelSupervisor:
    def __init__(self, data_directory: DataDirectory, secret_store: SecretStore) -> None:
        self.status = TunnelStatus()
        self._data_directory = data_directory
        self._secret_store = secret_store
        self._config: TunnelConfig | None = None
        self._tasks = TaskSet()
        self._tunnel_task: asyncio.Task[None] | None = None
        self._failure_count = 0
        self._restart_at = self._health_deadline = 0.0

    def set_config(self, config: TunnelConfig | None) -> None:
        """Stop the current tunnel. Once it has exited, `tick` starts one for `config`, if it is not None."""
        self._config = config
        self._stop_tunnel(TunnelStatus())
        self.reset_backoff()

    def reset_backoff(self) -> None:
        """Clear the failure count and deadlines, so that a pending restart is not delayed."""
        self._failure_count = 0
        self._restart_at = self._health_deadline = 0.0

    def tick(self, now: float, is_reachable: bool) -> None:
        if is_reachable or not self._health_deadline:
            self._failure_count = 0
            self._health_deadline = now + UNHEALTHY_TIMEOUT_SECONDS
        if self._tunnel_task is None:
            if self._config and now >= self._restart_at:
                self._tunnel_task = self._tasks.start("tunnel", self._run_tunnel(self._config))
                self._health_deadline = now + compute_backoff_seconds(
                    self._failure_count, UNHEALTHY_TIMEOUT_SECONDS, _MAX_UNHEALTHY_TIMEOUT_SECONDS
                )
        elif self._tunnel_task.done():
            if not self._tunnel_task.cancelled():
                self._restart_at = now + compute_backoff_seconds(
                    self._failure_count, _INITIAL_RESTART_DELAY_SECONDS, _MAX_RESTART_DELAY_SECONDS
                )
                self._failure_count += 1
            self._tunnel_task = None
        elif now > self._health_deadline and not self._tunnel_task.cancelling():
            self._failure_count += 1
            error_message = self.status.error_message or "The tunnel is unreachable. Restarting it."
            self._stop_tunnel(TunnelStatus(error_message=error_message))

    async def close(self) -> None:
        self.set_config(None)
        if self._tunnel_task:
            await asyncio.wait([self._tunnel_task])

    def _stop_tunnel(self, status: TunnelStatus) -> None:
        self.status = status
        if self._tunnel_task and not self._tunnel_task.cancelling():
            self._tunnel_task.cancel()

    async def _run_tunnel(self, config: TunnelConfig) -> None:
        try:
            await self._run_process(await run_in_thread(partial(self._resolve_config, config)))
        except (CrawlmonError, OSError) as error:
            self.status = TunnelStatus(error_message=str(error))

    def _resolve_config(self, config: TunnelConfig) -> TunnelConfig:
        """Return `config` with the ngrok token or the cloudflared path filled in. Blocks on the keyring."""
        if config.ingress_mode is IngressMode.NGROK:
            if not (token := ingress.read_ngrok_token(self._secret_store)):
                raise CrawlmonError(ingress.NGROK_TOKEN_MISSING_MESSAGE)
            return msgspec.structs.replace(config, token=token)
        if not (executable_path := ingress.find_cloudflared_executable()):
            raise CrawlmonError(ingress.CLOUDFLARED_MISSING_MESSAGE)
        return msgspec.structs.replace(config, executable_path=executable_path)

    async def _run_process(self, config: TunnelConfig) -> None:
        process = processes.spawn_process(self._data_directory, "tunnel", stdout=subprocess.PIPE)
        status_pipe = cast("IO[bytes]", process.stdout)

        def stop_tunnel_process() -> None:
            with status_pipe:
                processes.stop_process(process)

        try:
            processes.send_line(process, msgspec.json.encode(config))
            while line := await run_in_thread(status_pipe.readline):
                self.status = msgspec.json.decode(line, type=TunnelStatus)
                log.info("Tunnel: %s", self.status.error_message or self.status.url)
            self.status = TunnelStatus(
                error_message=self.status.error_message or f"{config.ingress_mode} exited unexpectedly."
            )
        finally:
            await run_in_thread(stop_tunnel_process)
