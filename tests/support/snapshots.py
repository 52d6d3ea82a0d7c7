"""A site whose runs are written directly to the store."""

import json
from itertools import count

from msgspec.structs import replace

from crawlmon.model import CrawlRequest, PageFailure, RemoteJob
from crawlmon.model.site import PageState, SiteSettings
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site
from tests.support.commands import run_command
from tests.support.crawls import SOURCE, add_reconciled_crawl, build_document

ORIGIN = "https://example.com"


def build_page(path, text=None, *, final_path=None, status=200):
    text = text or f"The manual explains the topic {final_path or path} in full."
    document = build_document(ORIGIN + path, text, status=status)
    document["metadata"]["url"] = ORIGIN + (final_path or path)
    return document


def build_moved_page(path, final_path):
    document = build_page(path, final_path=final_path)
    document["metadata"]["redirects"] = [{"url": ORIGIN + path, "statusCode": 301}]
    return document


def build_pages(page_count, start=0, **arguments):
    return [build_page(f"/{number}", **arguments) for number in range(start, page_count)]


class SiteFixture:
    def __init__(self, store, directory):
        self.store = store
        self.directory = directory
        self._job_numbers = count()
        self._request = CrawlRequest(urls=(ORIGIN,))
        self.id = add_site(
            create_context(store), SiteSettings(name="docs", source="builtin", request=self._request)
        ).id

    def get_site(self):
        return self.store.sites.require_by_id(self.id)

    def add_run(self, documents, failed_paths=(), **request_fields):
        failures = [PageFailure(ORIGIN + path, "Timed out.") for path in failed_paths]
        crawl = add_reconciled_crawl(
            self.store, f"job{next(self._job_numbers)}", documents, failures=failures
        )
        with self.store.write() as transaction:
            transaction.attach_job(SOURCE, RemoteJob(crawl.job_id), replace(self._request, **request_fields))
        return record_run(self.store, self.id, crawl.id)

    def get_states(self):
        rows = json.loads(run_command("site pages docs --json").stdout)
        return {row["url"].removeprefix(ORIGIN): PageState(row["state"]) for row in rows}

    def export_rows(self, options=""):
        output_path = self.directory / "pages.jsonl"
        result = run_command(f"site export docs --output {output_path} --force {options}")
        assert result.exit_code == 0, result.output
        return read_rows(output_path)

    def export_delta(self, options=""):
        """Return the `change` of each exported path, and the removed paths."""
        rows = self.export_rows(f"--checkpoint {self.directory / 'checkpoint'} {options}")
        return {path: row["change"] for path, row in rows.items()}, set(
            read_rows(self.directory / "pages.removed.jsonl")
        )


def read_rows(path):
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return {row["url"].removeprefix(ORIGIN): row for row in rows}
