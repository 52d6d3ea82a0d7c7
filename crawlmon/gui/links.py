"""Shortens, copies and opens untrusted URLs. Only http and https URLs are opened."""

from collections.abc import Sequence
from urllib.parse import unquote

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication

from crawlmon.gui.widgets.table import Cell
from crawlmon.gui.workspace import Workspace
from crawlmon.model.crawl import get_host
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.urls import resolve_http_url


def shorten_url(url: str, host: str) -> str:
    """Return the percent-decoded `url`, reduced to its path if its host is `host`, ignoring `www.`."""
    url = url[:2000]
    if host and get_host(url).removeprefix("www.") == host.removeprefix("www."):
        return unquote("/" + url.partition("://")[2].partition("/")[2])
    return unquote(url.removeprefix("https://"))


def build_url_cell(url: str, host: str, redirected_to: str = "") -> Cell:
    """Return a table cell with `url` shortened for `host`, followed by `redirected_to` if that is set."""
    short_url = shorten_url(url, host)
    if not redirected_to:
        return Cell(short_url, tooltip=url)
    short_target = shorten_url(redirected_to, host)
    suffix = f"→ {redirected_to if short_target == short_url else short_target}"
    return Cell(short_url, tooltip=f"{url}\nredirects to {redirected_to}", suffix=suffix)


def copy_urls(workspace: Workspace, urls: Sequence[str]) -> None:
    QApplication.clipboard().setText("\n".join(urls))
    workspace.show_message(f"Copied {pluralize(len(urls), 'URL')}.")


def open_link(url: str) -> None:
    if resolve_http_url(url):
        QDesktopServices.openUrl(QUrl(url))
