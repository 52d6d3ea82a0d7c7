"""Finds what rendering needs, without importing it."""

import os
import shutil
from importlib.util import find_spec

from crawlmon.model import CrawlmonError

CHROMIUM_PATH_VARIABLE = "CRAWLMON_CHROMIUM"

_CANDIDATES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "microsoft-edge",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)


def find_chromium() -> str:
    """Return the browser's path. Raises CrawlmonError if it or Playwright is not installed."""
    if find_spec("playwright") is None:
        raise CrawlmonError(
            "The option render requires Playwright. Install crawlmon with its `render` extra."
        )
    if configured_path := os.environ.get(CHROMIUM_PATH_VARIABLE):
        if path := shutil.which(configured_path):
            return path
        raise CrawlmonError(f"{CHROMIUM_PATH_VARIABLE} is {configured_path!r}, which is not an executable.")
    if path := next(filter(None, map(shutil.which, _CANDIDATES)), None):
        return path
    raise CrawlmonError(
        f"The option render requires Chromium, Chrome or Edge. Install one, or set {CHROMIUM_PATH_VARIABLE}."
    )
