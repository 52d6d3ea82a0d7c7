"""A site whose runs are recorded directly, without a crawler."""

from crawlmon.model import BUILTIN_NAME, CrawlRequest
from crawlmon.model.site import SiteSettings
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.web_site import WebSite


class RecordedSite(WebSite):
    """The loopback server of the site "docs". Use it as a context manager."""

    def __init__(self, store, **settings):
        super().__init__()
        self.store = store
        request = CrawlRequest(urls=(f"{self.url}/",))
        site_settings = SiteSettings(name="docs", source=BUILTIN_NAME, request=request, **settings)
        self.id = add_site(create_context(store), site_settings).id

    def record_run(self, texts_by_path):
        """An int in place of a text is an HTTP error status."""
        documents = [
            build_document(
                f"{self.url}/{path.removeprefix('/')}",
                "Error" if isinstance(text, int) else text,
                f"Title of {path}",
                text if isinstance(text, int) else 200,
            )
            for path, text in texts_by_path.items()
        ]
        job_id = f"run-{len(self.store.sites.list_runs(self.id)) + 1}"
        return record_run(self.store, self.id, add_reconciled_crawl(self.store, job_id, documents).id)
