"""The synchronous facade over the services."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from crawlmon import model
from crawlmon.api import auditing, export_reader, reading
from crawlmon.api.arguments import (
    build_crawl_request,
    check_type,
    compute_deadline,
    convert_fields,
    resolve_crawl,
    resolve_path,
    resolve_scope,
    resolve_site,
)
from crawlmon.api.conversion import convert_crawl, convert_run, convert_site
from crawlmon.api.results import (
    Audit,
    Change,
    Chunk,
    Crawl,
    Delta,
    ExportResult,
    Finding,
    Page,
    Run,
    SearchHit,
    Site,
)
from crawlmon.documents.chunking import DEFAULT_CHUNK_SIZE
from crawlmon.engine.foreground.crawls import wait_for_crawl
from crawlmon.engine.foreground.observer import WaitObserver
from crawlmon.engine.foreground.site_runs import finish_run, start_site_run, wait_for_run
from crawlmon.export import ExportRequest, PageSelection, export_crawl, get_exporter, infer_exporter
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import CrawlmonError
from crawlmon.model.site import SiteSettings
from crawlmon.model.source import BUILTIN_NAME
from crawlmon.services.context import AppContext
from crawlmon.services.crawls import cancel_crawl, start_crawl
from crawlmon.services.run_status import RunInProgressError
from crawlmon.services.site_snapshot import accept_run, discard_run
from crawlmon.services.sites import add_site
from crawlmon.services.verdicts import assess_crawls, list_unassessed_crawls
from crawlmon.store import Store
from crawlmon.store.errors import STORAGE_ERRORS, format_error
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.header_store import get_header_variable_name
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.blocking import run_coroutine

logger = logging.getLogger(__name__)

_OBSERVER = WaitObserver()
# Shared by the clients of a process: without a keyring, only its SecretStore has the values of headers.
_get_secret_store = cache(SecretStore)


class Client:
    """The crawls and sites of one data directory, by default that of the window and the commands.

    Each call opens its own connection, so a client needs no closing, and threads can share it.
    With `read_only`, it never creates, upgrades or modifies the store. A failure raises CrawlmonError.
    """

    def __init__(
        self, data_directory: str | os.PathLike[str] | None = None, *, read_only: bool = False
    ) -> None:
        self._read_only = read_only
        self._data_directory = (
            DataDirectory.from_environment()
            if data_directory is None
            else DataDirectory(resolve_path("data_directory", data_directory).resolve())
        )

    def list_crawls(self) -> list[Crawl]:
        """Return every crawl, newest first."""
        with self._open_store() as store:
            self._assess_crawls(store, list_unassessed_crawls(store))
            return [convert_crawl(store, crawl) for crawl in store.crawls.list_all()]

    def start_crawl(
        self,
        url: str | Iterable[str],
        *,
        source: str = BUILTIN_NAME,
        page_limit: int | None = None,
        include_paths: Iterable[str] = (),
        exclude_paths: Iterable[str] = (),
        formats: Iterable[str] = ("markdown",),
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        label: str = "",
    ) -> Crawl:
        """Start crawling the site at `url`, or scraping a list of URLs, and return without waiting.

        `page_limit` defaults to 100 for a site. `options` has the keys that `crawlmon options SOURCE` lists.
        """
        with self._open_context() as context:
            stored_source = context.store.sources.get_by_name(source)
            request = build_crawl_request(
                stored_source,
                url,
                page_limit=page_limit,
                include_paths=include_paths,
                exclude_paths=exclude_paths,
                formats=formats,
                options=options,
                headers=headers,
                label=label,
            )
            crawl = run_coroutine(start_crawl(context, stored_source, request))
            if is_engine_running(self._data_directory):
                _warn_about_unsaved_headers(context, context.store.crawls.get_request(crawl.id))
            return convert_crawl(context.store, crawl)

    def wait_for_crawl(self, crawl: str, *, timeout_seconds: float | None = None) -> Crawl:
        """Wait until the crawl is reconciled or cannot continue. Check `reconciled` and `health` afterwards.

        Raises TimeoutError after `timeout_seconds`; another call resumes the wait.
        """
        deadline = compute_deadline(timeout_seconds)
        with self._open_context() as context:
            stored_crawl = resolve_crawl(context.store, crawl)
            return convert_crawl(context.store, wait_for_crawl(context, stored_crawl, _OBSERVER, deadline))

    def cancel_crawl(self, crawl: str, *, timeout_seconds: float | None = None) -> Crawl:
        """Cancel the job, and wait for the pages that it has crawled. A site's name cancels its run."""
        deadline = compute_deadline(timeout_seconds)
        with self._open_context() as context:
            store = context.store
            stored_crawl = resolve_crawl(store, crawl)
            run_coroutine(cancel_crawl(context, stored_crawl))
            stored_crawl = wait_for_crawl(context, stored_crawl, _OBSERVER, deadline)
            for run in store.sites.list_active_runs():
                if run.crawl_id == stored_crawl.id:  # Otherwise, the next `run_site` would return this run.
                    _complete_run(context, run.site_id, run.id, deadline)
            return convert_crawl(store, stored_crawl)

    def list_sites(self) -> list[Site]:
        """Return every site."""
        with self._open_store() as store:
            return [convert_site(site) for site in store.sites.list_all()]

    def add_site(
        self,
        name: str,
        url: str | Iterable[str],
        *,
        source: str = BUILTIN_NAME,
        page_limit: int | None = None,
        include_paths: Iterable[str] = (),
        exclude_paths: Iterable[str] = (),
        formats: Iterable[str] = ("markdown",),
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        schedule: str = "",
        keep_run_count: int | None = None,
    ) -> Site:
        """Add a site with the settings of `start_crawl`, without running it. `name` must be unused."""
        with self._open_context() as context:
            request = build_crawl_request(
                context.store.sources.get_by_name(source),
                url,
                page_limit=page_limit,
                include_paths=include_paths,
                exclude_paths=exclude_paths,
                formats=formats,
                options=options,
                headers=headers,
            )
            fields = {"name": name, "source": source, "schedule": schedule, "keep_run_count": keep_run_count}
            site = add_site(context, convert_fields(SiteSettings, request=request, **fields))
            _warn_about_unsaved_headers(context, site.settings.request)
            return convert_site(site)

    def run_site(self, site: str, *, timeout_seconds: float | None = None) -> Run:
        """Start a run, unless one is in progress, and wait for it and for the site's actions.

        Raises TimeoutError if it is still downloading after `timeout_seconds`. The run is not cancelled.
        """
        deadline = compute_deadline(timeout_seconds)
        with self._open_context() as context:
            stored_site = resolve_site(context.store, site)
            try:
                run_id = start_site_run(context, stored_site, _OBSERVER).id
            except RunInProgressError as error:
                run_id = error.run_id
            return _complete_run(context, stored_site.id, run_id, deadline)

    def accept_run(self, site: str) -> Run:
        """Apply the site's quarantined run to its snapshot, and wait for the site's actions."""
        with self._open_context() as context:
            stored_site = resolve_site(context.store, site)
            run = accept_run(context.store, stored_site.id)
            finish_run(context, stored_site, _OBSERVER)
            return convert_run(context.store, run)

    def discard_run(self, site: str) -> Run:
        """Dismiss the site's quarantined run. The snapshot does not change."""
        with self._open_context() as context:
            store = context.store
            return convert_run(store, discard_run(store, resolve_site(store, site).id))

    def iter_pages(
        self, *, site: str | None = None, crawl: str | None = None, path_prefix: str = ""
    ) -> Iterator[Page]:
        """Yield the pages of a site's snapshot or of a crawl, as they are when the iteration starts."""
        with self._open_store() as store:
            stored_crawl = resolve_scope(store, site, crawl)
            if stored_crawl.is_snapshot:
                request = export_reader.build_request(stored_crawl.id, "jsonl", path_prefix)
                yield from export_reader.iter_records(store, request, export_reader.decode_snapshot_page)
            else:
                self._assess_crawls(store, [stored_crawl])
                yield from reading.iter_crawl_pages(store, stored_crawl, path_prefix)

    def iter_chunks(
        self,
        *,
        site: str | None = None,
        crawl: str | None = None,
        path_prefix: str = "",
        chunk_size: int = DEFAULT_CHUNK_SIZE,
    ) -> Iterator[Chunk]:
        """Yield the clean text in chunks of up to `chunk_size` characters, without error or suspect pages."""
        with self._open_store() as store:
            stored_crawl = resolve_scope(store, site, crawl)
            self._assess_crawls(store, [stored_crawl])
            request = export_reader.build_request(stored_crawl.id, "chunks", path_prefix, chunk_size)
            yield from export_reader.iter_records(store, request, export_reader.decode_chunk)

    def get_page(self, url: str, *, site: str | None = None, crawl: str | None = None) -> Page:
        """Return the page with `url`, or else with an equivalent URL, of a site's snapshot or a crawl."""
        with self._open_store() as store:
            stored_crawl = resolve_scope(store, site, crawl)
            self._assess_crawls(store, [stored_crawl])
            return reading.read_page(store, stored_crawl, check_type("url", url, str))

    def iter_changes(self, site: str, *, since_revision: int = 0) -> Iterator[Change]:
        """Yield the changes of the site's retained runs after `since_revision`, newest run first."""
        if since_revision < 0:
            raise CrawlmonError(f"since_revision must be at least 0, not {since_revision}.")
        with self._open_store() as store:
            yield from reading.iter_site_changes(store, resolve_site(store, site).id, since_revision)

    def get_page_diff(self, url: str, *, site: str, revision: int | None = None) -> str:
        """Return the unified diff of the `Change` with `url` and `revision`, by default the page's newest."""
        with self._open_store() as store:
            return reading.read_page_diff(store, resolve_site(store, site), url, revision)

    @contextmanager
    def open_page_delta(
        self, site: str, checkpoint_file: str | os.PathLike[str], *, path_prefix: str = ""
    ) -> Iterator[Delta[Page]]:
        """Yield the page changes since `checkpoint_file`, which is updated if the block succeeds."""
        with self._open_store() as store:
            crawl_id = resolve_site(store, site).snapshot_crawl_id
            request = export_reader.build_request(crawl_id, "jsonl", path_prefix)
            with export_reader.open_delta(
                store, request, checkpoint_file, export_reader.decode_snapshot_page
            ) as delta:
                yield delta

    @contextmanager
    def open_chunk_delta(
        self,
        site: str,
        checkpoint_file: str | os.PathLike[str],
        *,
        path_prefix: str = "",
        chunk_size: int = DEFAULT_CHUNK_SIZE,
    ) -> Iterator[Delta[Chunk]]:
        """Yield the chunk changes since `checkpoint_file`, which is updated if the block succeeds."""
        with self._open_store() as store:
            crawl_id = resolve_site(store, site).snapshot_crawl_id
            request = export_reader.build_request(crawl_id, "chunks", path_prefix, chunk_size)
            with export_reader.open_delta(
                store, request, checkpoint_file, export_reader.decode_chunk
            ) as delta:
                yield delta

    def search_pages(
        self, query: str, *, site: str | None = None, crawl: str | None = None, limit: int = 20
    ) -> list[SearchHit]:
        """Return the pages that contain every word and quoted phrase of `query`, most relevant first.

        Without `site` or `crawl`, searches the newest version of each URL.
        """
        with self._open_store() as store:
            crawl_id = None if site is None and crawl is None else resolve_scope(store, site, crawl).id
            return reading.search_pages(store, query, crawl_id, limit)

    def audit_crawl(self, crawl: str) -> Audit:
        """Return the counts of the site audit. Sends no request."""
        with self._open_store() as store:
            return auditing.audit_crawl(store, resolve_crawl(store, crawl))

    def check_links(self, crawl: str, *, include_external: bool = True) -> Audit:
        """Request the link targets that the crawl did not, and return the updated audit."""
        with self._open_context() as context:
            stored_crawl = resolve_crawl(context.store, crawl)
            return auditing.check_crawl_links(context, stored_crawl, include_external=include_external)

    def iter_findings(self, crawl: str, *, issue: str | None = None) -> Iterator[Finding]:
        """Yield the open findings of the site audit, most severe first."""
        with self._open_store() as store:
            yield from auditing.iter_findings(store, resolve_crawl(store, crawl), issue)

    def export_pages(
        self,
        path: str | os.PathLike[str],
        *,
        site: str | None = None,
        crawl: str | None = None,
        format_name: str | None = None,
        path_prefix: str = "",
        overwrite: bool = False,
    ) -> ExportResult:
        """Export a site's snapshot or a crawl. By default, the extension of `path` selects the format."""
        output = str(resolve_path("path", path))
        exporter = get_exporter(format_name) if format_name else infer_exporter(output)
        with self._open_store() as store:
            request = ExportRequest(
                crawl_id=resolve_scope(store, site, crawl).id,
                format_name=exporter.info.name,
                output=output,
                selection=convert_fields(PageSelection, path_prefix=path_prefix),
                overwrite=overwrite,
            )
            report = export_crawl(store, request)
        return ExportResult(
            path=Path(report.output),
            written_count=report.written_count,
            has_warnings=report.has_warnings,
            summary=" ".join(report.messages),
        )

    def _assess_crawls(self, store: Store, crawls: list[model.Crawl]) -> None:
        if not self._read_only:
            assess_crawls(store, crawls)

    @contextmanager
    def _open_store(self) -> Iterator[Store]:
        try:
            with Store(self._data_directory, read_only=self._read_only) as store:
                yield store
        except STORAGE_ERRORS as error:
            raise CrawlmonError(format_error(error)) from error

    @contextmanager
    def _open_context(self) -> Iterator[AppContext]:
        """For a method that modifies the store. Services open further connections, which are writable."""
        if self._read_only:
            raise CrawlmonError("This method modifies the store, but the client has read_only=True.")
        with self._open_store() as store:
            yield AppContext(store, _get_secret_store(self._data_directory))


def _complete_run(context: AppContext, site_id: int, run_id: int, deadline: float) -> Run:
    site = context.store.sites.require_by_id(site_id)
    run = wait_for_run(context, site, run_id, _OBSERVER, deadline)
    finish_run(context, site, _OBSERVER)
    return convert_run(context.store, run)


def _warn_about_unsaved_headers(context: AppContext, request: model.CrawlRequest | None) -> None:
    if request and request.header_entry in context.secret_store.session_secrets:
        variable_names = ", ".join(map(get_header_variable_name, request.header_names))
        logger.warning("No keyring is available, so any other crawlmon process needs %s.", variable_names)
