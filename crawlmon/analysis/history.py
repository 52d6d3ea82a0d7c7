"""The versions of one URL over all crawls."""

from msgspec import Struct

from crawlmon.analysis.diff import diff_page_rows
from crawlmon.model import Crawl
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.store.pages import PageRow, get_crawl_id


class PageVersion(Struct):
    """Consecutive pages of one URL, in order of crawl start time, with the same text, title and status."""

    number: int  # Counts from 1, oldest first.
    page: PageRow  # The first page in `page_ids`.
    page_ids: list[int]
    crawls: list[Crawl]

    @property
    def first_seen_at(self) -> float:
        return self.crawls[0].started_at

    @property
    def last_seen_at(self) -> float:
        return self.crawls[-1].started_at


def list_page_versions(index: PageIndex, url: str) -> list[PageVersion]:
    """Return the versions of `url` among the indexed pages, oldest first."""
    text_ids = dict(index.list_url_pages(url))
    versions: list[PageVersion] = []
    version_key = None
    for page in index.store.pages.list_by_ids(list(text_ids)):
        crawl = index.store.crawls.get_by_id(get_crawl_id(page.id))
        if crawl is None or crawl.is_hidden or page.url != url:
            continue
        page_key = (text_ids[page.id], page.status_code)
        # A monitor reports an unchanged page without its text.
        if not versions or (page_key != version_key and page.change_type != "same"):
            versions.append(PageVersion(len(versions) + 1, page, [], []))
            version_key = page_key
        versions[-1].page_ids.append(page.id)
        if crawl not in versions[-1].crawls[-1:]:
            versions[-1].crawls.append(crawl)
    return versions


def diff_page_versions(store: Store, old: PageRow | None, new: PageRow | None) -> str:
    """Return `diff_page_rows`, after a line with a leading backslash for a new status or title."""
    lines = []
    if old and new and old.status_code != new.status_code:
        old_status, new_status = (page.status_code or "unknown" for page in (old, new))
        lines.append(f"\\ The status changed from {old_status} to {new_status}.")
    if old and new and old.title != new.title:
        old_title, new_title = (" ".join(page.title.split()) for page in (old, new))
        lines.append(f'\\ The title changed from "{old_title}" to "{new_title}".')
    if text_diff := diff_page_rows(store, old, new):
        lines.append(text_diff)
    return "\n".join(lines)
