"""Imports a file that is dropped on the window, or offers it as a URL list."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from crawlmon.gui.dialogs.new_crawl import NewCrawlDialog
from crawlmon.gui.widgets.file_drop_filter import FileDropFilter
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError, CrawlRequest, JobKind
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsStart
from crawlmon.utils.async_tasks import run_in_thread


def enable_file_drop(workspace: Workspace, window: QWidget) -> None:
    FileDropFilter(
        window,
        lambda paths: workspace.start_task(
            "open dropped file", _open_dropped_files(workspace, window, paths)
        ),
    )


async def _open_dropped_files(workspace: Workspace, window: QWidget, paths: list[Path]) -> None:
    from crawlmon.gui.dialogs.import_dialog import ImportDialog

    if len(paths) > 1:
        raise CrawlmonError(
            f"{len(paths):,} files were dropped. Drop one file, or the directory that has them."
        )
    if (urls := await run_in_thread(partial(_read_url_list, paths[0]))) is None:
        ImportDialog(workspace, window, paths[0]).open()
        return
    dialog = NewCrawlDialog(workspace, window, _select_batch_source(workspace))
    dialog.load_request(CrawlRequest(urls=tuple(urls), is_batch=True))
    dialog.open()


def _read_url_list(path: Path) -> list[str] | None:
    """Return the URLs in `path`, or None if it should be imported."""
    from crawlmon.importers.files import is_possible_url_list
    from crawlmon.importers.markdown_files import MARKDOWN_EXTENSIONS
    from crawlmon.importers.url_list import read_url_file

    if path.is_dir() or not is_possible_url_list(path):
        return None
    try:
        return read_url_file(path)
    except CrawlmonError as error:
        if path.suffix.lower() in MARKDOWN_EXTENSIONS:
            return None
        raise CrawlmonError(f"{path.name} is neither a saved crawl nor a valid URL list.\n{error}") from error


def _select_batch_source(workspace: Workspace) -> str:
    """Return the most recently used source that can start a batch, or else the first one that can."""
    sources = workspace.available_sources
    recent_names = [workspace.crawls[crawl_id].source for crawl_id in sorted(workspace.crawls, reverse=True)]
    for name in (*recent_names, *sources):
        provider = PROVIDERS[sources[name].provider] if name in sources else None
        if isinstance(provider, SupportsStart) and JobKind.BATCH in provider.startable_kinds:
            return name
    raise CrawlmonError("No source can fetch a list of URLs.")
