"""Supervises the engine process for the GUI, and publishes its state."""

import asyncio
import threading

from msgspec import Struct
from PySide6.QtCore import QObject, Signal

from crawlmon.gui.workspace import Workspace
from crawlmon.ipc.engine_lock import is_engine_running, read_storage_error
from crawlmon.ipc.supervisor import EngineSupervisor
from crawlmon.model import EngineStatus, IngressStatus, Settings
from crawlmon.services import ingress
from crawlmon.utils.async_tasks import run_in_thread

_CRASH_LOOP_EXIT_COUNT = 3


class EngineState(Struct, frozen=True):
    settings: Settings
    is_running: bool = False
    is_attached: bool = False  # Another process started the engine, so it outlives the GUI.
    is_crash_looping: bool = False
    storage_error: str = ""  # The reason that writes to the store fail; empty if they succeed.
    status: EngineStatus = EngineStatus()
    ingress_status: IngressStatus = IngressStatus()


class EngineMonitor(QObject):
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.supervisor = EngineSupervisor(workspace.data_directory, workspace.secret_store)
        self.state = EngineState(workspace.store.key_values.get(Settings))
        self._workspace = workspace
        self._should_run = False
        self._stop_lock = threading.Lock()
        workspace.ticked.connect(self._on_tick)
        workspace.store_changed.connect(self._refresh_state)

    def start(self) -> None:
        self._should_run = True
        self._on_tick()

    async def stop(self) -> None:
        self._should_run = False

        def stop_child() -> None:
            with self._stop_lock:  # A cancelled `simulate_outage` may still be stopping the engine.
                self.supervisor.stop()

        await run_in_thread(stop_child)

    async def simulate_outage(self, duration_seconds: float) -> None:
        """Stop the engine and restart it after `duration_seconds`, to simulate system sleep."""
        await self.stop()
        await asyncio.sleep(duration_seconds)
        self.start()

    def _on_tick(self) -> None:
        if self._should_run:
            self.supervisor.start_if_due()
        self._refresh_state()

    def _refresh_state(self) -> None:
        data_directory = self._workspace.data_directory
        key_values = self._workspace.store.key_values
        if is_engine_running(data_directory):
            state = EngineState(
                key_values.get(Settings),
                is_running=True,
                is_attached=self.supervisor.process is None,
                storage_error=read_storage_error(data_directory),
                status=key_values.get(EngineStatus),
                ingress_status=ingress.get_status(self._workspace.store),
            )
        else:
            state = EngineState(
                key_values.get(Settings),
                is_crash_looping=self.supervisor.early_exit_count >= _CRASH_LOOP_EXIT_COUNT,
            )
        if state != self.state:
            self.state = state
            self.changed.emit()
