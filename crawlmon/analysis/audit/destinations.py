"""Decides where a link leads, from a crawl's pages, its failures and its link checks."""

from collections.abc import Iterable
from http import HTTPStatus

from msgspec import Struct

from crawlmon.analysis.audit.graph import AuditedPage, LinkGraph, normalize_page_url
from crawlmon.crawler.outcomes import FailureCode, SkipCode
from crawlmon.documents.document import is_error_status
from crawlmon.model import FailureKind, PageFailure
from crawlmon.model.audit import LinkCheck, LinkStatus, classify_status_code
from crawlmon.utils.url_keys import compute_url_key


class Destination(Struct, gc=False):
    status: LinkStatus
    cause: str = ""  # A few words that many destinations share. Empty if `status` is OK.
    message: str = ""
    status_code: int | None = None
    redirect_urls: tuple[str, ...] = ()
    page: AuditedPage | None = None
    needs_check: bool = False  # Whether a link check could change `status`.
    replaces_fragment: bool = False  # A redirect has its own fragment, so browsers ignore that of the link.

    @property
    def final_url(self) -> str:
        """Empty if the URL does not redirect."""
        return self.redirect_urls[-1] if self.redirect_urls else ""

    @property
    def description(self) -> str:
        redirect_text = f"Redirects to {' → '.join(self.redirect_urls)}" if self.redirect_urls else ""
        return ": ".join(filter(None, (redirect_text, self.message or self.cause)))


def format_status_code(status_code: int) -> str:
    phrase = HTTPStatus(status_code).phrase if status_code in HTTPStatus else ""
    return f"{status_code} {phrase}".strip()


def format_failure_cause(failure: PageFailure) -> str:
    if failure.code:
        return failure.code.replace("_", " ").capitalize()
    # A message often contains the URL, which would create one group per page.
    return failure.message.replace(failure.url, "…") or failure.kind.capitalize()


class DestinationResolver:
    """Create it after `LinkGraph.read_documents`."""

    def __init__(
        self, graph: LinkGraph, failures: Iterable[PageFailure], checks: Iterable[LinkCheck]
    ) -> None:
        self._has_crawl_ended = graph.crawl.has_ended
        self._checks = {check.url: check for check in checks}
        self._pages = {url: page for url, page in graph.pages_by_final_url.items() if not page.is_damaged}
        self._usable_pages_by_key = {page.url_key: page for page in self._pages.values() if page.is_usable}
        # A link to a client-side route requests the URL without it.
        route_pages = [page for url, page in self._pages.items() if "#" in url]
        for page in sorted(route_pages, key=lambda page: not page.is_usable):
            self._pages.setdefault(page.final_url.partition("#")[0], page)
        self._redirect_urls: dict[str, tuple[str, ...]] = {}
        self._fragment_replacing_urls = {page.url for page in graph.pages if page.replaces_fragment}
        self._original_urls: dict[str, str] = {}
        self._failures: dict[str, PageFailure] = {}
        # The URLs that the crawl requested or skipped, and that are not the final URL of a page.
        self.reported_urls = [page.url for page in graph.pages if page.redirect_urls]
        for page in graph.pages:
            self._add_redirects(page.url, page.redirect_urls)
        for failure in failures:
            self._add_failure(failure)

    def resolve_destination(self, url: str) -> Destination:
        destination = self._resolve_from_crawl(url)
        if not destination.needs_check or (check := self._checks.get(url)) is None:
            return destination
        cause = ""
        if check.status is not LinkStatus.OK:
            cause = format_status_code(check.status_code) if check.status_code else "No response"
        page = self._pages.get(check.final_url) or destination.page
        return Destination(
            check.status,
            cause,
            check.message,
            check.status_code,
            check.redirect_urls,
            page if check.status is LinkStatus.OK else None,
            needs_check=check.status not in (LinkStatus.OK, LinkStatus.BROKEN),
            replaces_fragment=bool(check.redirect_fragment),
        )

    def _add_redirects(self, url: str, redirect_urls: tuple[str, ...]) -> None:
        for hop_index, hop_url in enumerate((url, *redirect_urls)[:-1]):
            self._redirect_urls.setdefault(hop_url, redirect_urls[hop_index:])

    def _add_failure(self, failure: PageFailure) -> None:
        url = normalize_page_url(failure.url)
        self.reported_urls.append(url)
        # The messages of these two codes name the URLs of the redirects and of the stored page.
        if failure.code in (SkipCode.DUPLICATE_REDIRECT, SkipCode.DUPLICATE_URL) and (
            named_urls := tuple(word for word in failure.message.split() if "://" in word)
        ):
            if failure.code == SkipCode.DUPLICATE_REDIRECT:
                final_url, _, fragment = named_urls[-1].partition("#")
                self._add_redirects(url, (*named_urls[:-1], final_url))
                if fragment:
                    self._fragment_replacing_urls.add(url)
            else:
                self._original_urls[url] = named_urls[-1]
        else:
            self._failures[url] = failure

    def _resolve_from_crawl(self, url: str) -> Destination:
        redirect_urls = () if url in self._pages else self._redirect_urls.get(url, ())
        final_url = redirect_urls[-1] if redirect_urls else url
        if original_url := self._original_urls.get(final_url):
            final_url = self._redirect_urls.get(original_url, (original_url,))[-1]
        if page := self._pages.get(final_url):
            destination = _describe_page(page)
        else:
            destination = self._describe_absent_page(final_url)
            destination.needs_check = destination.status is not LinkStatus.BROKEN
        destination.redirect_urls = redirect_urls
        destination.replaces_fragment = url in self._fragment_replacing_urls
        return destination

    def _describe_absent_page(self, url: str) -> Destination:
        failure = self._failures.get(url)
        if failure and failure.kind is FailureKind.FAILED:
            status = LinkStatus.BROKEN if failure.code == FailureCode.REDIRECT_LOOP else LinkStatus.UNVERIFIED
            return Destination(status, format_failure_cause(failure), failure.message)
        # Providers crawl one spelling of a URL. An error at one spelling says nothing about the others.
        if page := self._usable_pages_by_key.get(compute_url_key(url)):
            return Destination(LinkStatus.OK, page=page)
        if failure:
            return Destination(LinkStatus.NOT_CHECKED, format_failure_cause(failure), failure.message)
        cause = "Not in the crawl" if self._has_crawl_ended else "Not crawled yet"
        return Destination(LinkStatus.NOT_CHECKED, cause)


def _describe_page(page: AuditedPage) -> Destination:
    status, cause = LinkStatus.OK, ""
    if page.status_code and is_error_status(page.status_code):
        status, cause = classify_status_code(page.status_code), format_status_code(page.status_code)
    elif not page.is_usable:
        status, cause = LinkStatus.UNVERIFIED, "Suspect page"
    return Destination(status, cause, status_code=page.status_code, page=page)
