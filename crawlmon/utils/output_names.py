"""The default name of a file that is exported from a crawl."""

import re

from crawlmon.model import Crawl
from crawlmon.utils.formatting import to_local_datetime

_MAX_NAME_BYTES = 120  # File systems allow 255, and the date, a suffix and a staging suffix follow.


def build_name_stem(crawl: Crawl) -> str:
    """Return a portable file name without an extension, from the name and the start date of `crawl`."""
    name = re.sub(r"[^\w.]+", "-", crawl.name[:60]).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return f"{name.strip('-.') or 'crawl'}-{to_local_datetime(crawl.started_at):%Y-%m-%d}"
