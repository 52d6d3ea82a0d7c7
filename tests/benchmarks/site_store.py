"""A store with one site of real text: an applied run, and a downloaded second run with 2% changed pages."""

from collections.abc import Iterator
from functools import partial
from random import Random

from crawlmon.model import CrawlRequest, Settings
from crawlmon.model.site import RunStatus, SiteSettings
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site
from crawlmon.simulator import SimulatedPage
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.store.index import PageIndex
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks.corpus import generate_pages
from tests.benchmarks.harness import BenchmarkContext
from tests.benchmarks.stores import add_pages, get_cached_store

SITE_NAME = "docs"
OLD_JOB_ID = "run-1"
NEW_JOB_ID = "run-2"
CHANGED_PAGE_INDEX = 25  # Modulo `_CHANGE_INTERVAL`.
_CHANGE_INTERVAL = 50
_EXCERPT_BYTES = 1400  # With the links, a page has about 2 KB.


def get_site_store(context: BenchmarkContext, page_count: int) -> DataDirectory:
    directory = get_cached_store(context, f"site-of-{page_count}-pages", partial(_populate_store, page_count))
    with Store(directory) as store, PageIndex(store) as index:  # A cached index can have an older version.
        snapshot_id = store.sites.get_by_name(SITE_NAME).snapshot_crawl_id
        index.index_pending_pages([snapshot_id, store.crawls.resolve_reference(OLD_JOB_ID).id])
    return directory


def _populate_store(page_count: int, store: Store) -> None:
    store.key_values.put(Settings(port=0, prevent_sleep=False))
    request = CrawlRequest(urls=("https://docs.example.com",), page_limit=page_count)
    site = add_site(create_context(store), SiteSettings(name=SITE_NAME, source="builtin", request=request))
    crawl = add_pages(store, OLD_JOB_ID, _generate_site_pages(page_count, is_changed=False))
    assert record_run(store, site.id, crawl.id).status is RunStatus.ACCEPTED
    compact_store(store)
    add_pages(store, NEW_JOB_ID, _generate_site_pages(page_count, is_changed=True))


def _generate_site_pages(page_count: int, *, is_changed: bool) -> Iterator[SimulatedPage]:
    """Add a menu and links to random pages to each excerpt of the corpus."""
    pages = list(generate_pages(page_count, _EXCERPT_BYTES))
    rng = Random(0)
    menu = _format_links(pages[:4])
    for index, page in enumerate(pages):
        related_links = _format_links(rng.sample(pages, 3))
        if page.status_code == 200 and page.markdown.startswith("#"):
            is_edited = is_changed and index % _CHANGE_INTERVAL == CHANGED_PAGE_INDEX
            edit = "This paragraph is a simulated edit.\n\n" if is_edited else ""
            yield SimulatedPage(page.url, page.title, f"{menu}\n\n{page.markdown}\n\n{edit}{related_links}")
        else:
            yield page


def _format_links(pages: list[SimulatedPage]) -> str:
    return "\n".join(f"- [{page.title[:30]}]({page.url})" for page in pages)
