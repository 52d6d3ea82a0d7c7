"""Saves secrets from a dialog, with the offer to keep them in memory if there is no keyring."""

from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QWidget

from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import show_confirmation
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError
from crawlmon.system.secret_store import NoKeyringError


async def save_secrets(
    parent: QWidget,
    workspace: Workspace,
    engine_monitor: EngineMonitor,
    save: Callable[[bool], Awaitable[object]],
) -> bool:
    """Call `save(session_only)`; if there is no keyring, offer to keep the secrets in memory instead.

    Return False if the user declines.
    """
    try:
        await save(workspace.is_simulated)
    except NoKeyringError as error:
        if engine_monitor.state.is_attached:
            raise CrawlmonError(
                f"{error} Secrets cannot be passed to the running `crawlmon serve` process. "
                "Set them in the environment variables of that process, or stop it."
            ) from error
        text = f"{error} The secrets can be stored in memory, and must be re-entered after a restart."
        if not await show_confirmation(parent, "No keyring", text, "Use until crawlmon quits"):
            return False
        await save(True)
    return True
