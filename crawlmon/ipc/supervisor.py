"""Starts, restarts and stops the engine and maintenance child processes."""

import logging
import subprocess
import time

import msgspec

from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.system import processes
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.backoff import compute_backoff_seconds

log = logging.getLogger(__name__)

_INITIAL_RESTART_DELAY_SECONDS = 0.125
_MAX_RESTART_DELAY_SECONDS = 30.0
_EARLY_EXIT_THRESHOLD_SECONDS = 10.0


class ProcessSupervisor:
    """Keeps one crawlmon subcommand running, with exponential backoff after each early exit."""

    def __init__(self, data_directory: DataDirectory, *arguments: str) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.early_exit_count = 0
        self._data_directory = data_directory
        self._arguments = arguments
        self._started_at = self._restart_at = 0.0

    def is_alive(self) -> bool:
        if self.process and self.process.poll() is not None:
            log.warning("`%s` exited with code %s", self._arguments[0], self.process.returncode)
            self.stop()
            is_early_exit = time.monotonic() - self._started_at < _EARLY_EXIT_THRESHOLD_SECONDS
            self.early_exit_count = self.early_exit_count + 1 if is_early_exit else 0
            delay_seconds = compute_backoff_seconds(
                self.early_exit_count, _INITIAL_RESTART_DELAY_SECONDS, _MAX_RESTART_DELAY_SECONDS
            )
            self._restart_at = time.monotonic() + delay_seconds
        return self.process is not None

    def start_if_due(self) -> bool:
        """Start the process if it is not running or in backoff, and return True if so. Call every second."""
        if self.is_alive() or time.monotonic() < self._restart_at:
            return False
        self.process = processes.spawn_process(self._data_directory, *self._arguments)
        self._started_at = time.monotonic()
        return True

    def stop(self) -> None:
        if self.process:
            processes.stop_process(self.process)
            self.process = None


class EngineSupervisor(ProcessSupervisor):
    """Supervises the GUI's engine. An external engine on the data directory is used and left running."""

    def __init__(self, data_directory: DataDirectory, secret_store: SecretStore) -> None:
        super().__init__(data_directory, "serve", "--child")
        self._secret_store = secret_store
        secret_store.on_session_secrets_changed = self._send_session_secrets

    @property
    def uses_external_engine(self) -> bool:
        """Whether another process started the engine, which then cannot receive session secrets."""
        return not self.is_alive() and is_engine_running(self._data_directory)

    def start_if_due(self) -> bool:
        if self.uses_external_engine or not super().start_if_due():
            return False
        self._send_session_secrets()
        return True

    def _send_session_secrets(self) -> None:
        if self.process:  # `start_if_due` sends them again after each restart.
            processes.send_line(self.process, msgspec.json.encode(self._secret_store.session_secrets))
