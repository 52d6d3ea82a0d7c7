"""The generated websites that simulated jobs crawl."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from random import Random
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from crawlmon.simulator import text_generator, vocabulary

_SCRAPE_ERRORS = [
    ("SCRAPE_TIMEOUT", "The page took too long to load."),
    ("SCRAPE_SITE_ERROR", "The site closed the connection before it answered."),
    ("SCRAPE_SSL_ERROR", "The site's certificate could not be verified."),
    ("SCRAPE_ALL_ENGINES_FAILED", "No engine could load the page."),
]
# Fractions of the pages that differ between consecutive versions.
_REMOVED_RATIO = 0.03
_CHANGED_RATIO = 0.10
_ADDED_RATIO = 0.05


def matches_any_glob(url: str, globs: Sequence[str]) -> bool:
    """`*` matches within one path segment, and `**` across segments."""
    wildcards = {"**": ".*", "*": "[^/]*"}
    patterns = (
        "".join(wildcards.get(part) or re.escape(part) for part in re.split(r"(\*\*?)", glob))
        for glob in globs
    )
    return any(re.fullmatch(pattern, url) for pattern in patterns)


class SimulatedPage:
    """The result of crawling one URL. If `error` is set, the page fails and has no document.

    `markdown` can be a function, which is called on each access so that the text is not stored.
    `metadata` overrides keys of the provider's metadata, and `extra_fields` overrides keys of its document.
    """

    def __init__(
        self,
        url: str,
        title: str = "",
        markdown: str | Callable[[], str] = "",
        status_code: int = 200,
        *,
        final_url: str | None = None,
        language: str = "en",
        error: str | None = None,
        error_code: str = "UNKNOWN_ERROR",
        metadata: Mapping[str, Any] | None = None,
        extra_fields: Mapping[str, Any] | None = None,
    ) -> None:
        self.url = url
        self.title = title
        self._markdown = markdown
        self.status_code = status_code
        self.final_url = final_url or url
        self.language = language
        self.error = error
        self.error_code = error_code
        self.metadata = metadata or {}
        self.extra_fields = extra_fields or {}

    @property
    def markdown(self) -> str:
        return self._markdown if isinstance(self._markdown, str) else self._markdown()

    def __repr__(self) -> str:
        return f"SimulatedPage({self.url!r})"


@dataclass(frozen=True)
class SimulatedSite:
    """A sequence of explicit or generated pages. Equal field values generate equal pages.

    An integer `pages` includes failed pages. A generated page has at least `page_bytes` of Markdown, varied
    up or down by at most the fraction `size_variation`. The `*_ratio` fields are fractions of the pages.
    Each `version` above 0 removes 3%, changes 10% and adds 5% of the previous version (at least 1 page each).
    A generated page ends with `related_link_count` links to pages of version 0.
    """

    pages: int | Sequence[SimulatedPage] = 50
    _: KW_ONLY
    seed: int = 0
    kind: Literal["docs", "shop", "blog"] = "docs"
    host: str = ""
    page_bytes: int = 2000
    size_variation: float = 0.0
    version: int = 0
    related_link_count: int = 0
    failed_ratio: float = 0.0
    not_found_ratio: float = 0.0
    server_error_ratio: float = 0.0
    thin_ratio: float = 0.0
    duplicate_ratio: float = 0.0
    non_english_ratio: float = 0.0

    @cached_property
    def url(self) -> str:
        """The start URL for a crawl of this site."""
        if isinstance(self.pages, int) or not self.pages:
            return f"https://{self.host or f'{self.kind}.example.com'}"
        return self.pages[0].url

    def __len__(self) -> int:
        return len(self._resolved_pages)

    def __iter__(self) -> Iterator[SimulatedPage]:
        return iter(self._resolved_pages)

    def __getitem__(self, index: int) -> SimulatedPage:
        return self._resolved_pages[index]

    def select_crawl_pages(
        self,
        url: str,
        limit: int,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        max_depth: int | None = None,
    ) -> Self:
        """Return up to `limit` pages on the host of `url` whose paths match `include` and not `exclude`.

        The number of path segments stands in for a page's link depth, which `max_depth` limits.
        """

        def matches_any_pattern(page: SimulatedPage, patterns: Sequence[str]) -> bool:
            return any(re.search(pattern, urlsplit(page.url).path) for pattern in patterns)

        rehosted_site = replace(self, host=urlsplit(url).netloc)
        matching_pages = [
            page
            for page in rehosted_site
            if (not include or matches_any_pattern(page, include))
            and not matches_any_pattern(page, exclude)
            and (max_depth is None or len(re.findall("[^/]+", urlsplit(page.url).path)) <= max_depth)
        ]
        return replace(rehosted_site, pages=matching_pages[:limit])

    def select_batch_pages(self, urls: Sequence[str]) -> Self:
        """Return one page per entry of `urls`, including duplicates. Generates pages for unknown URLs."""
        pages_by_url = {page.url: page for page in self}
        for url in urls:
            if url not in pages_by_url:
                title = text_generator.generate_title(Random(url), self.kind)
                pages_by_url[url] = SimulatedPage(
                    url, title, partial(self._generate_markdown, url, title, "en", self.page_bytes, 0)
                )
        return replace(self, pages=[pages_by_url[url] for url in urls])

    @cached_property
    def _resolved_pages(self) -> Sequence[SimulatedPage]:
        if not isinstance(self.pages, int):
            return self.pages
        rng = Random(f"{self.seed} {self.kind}")
        path_counts: Counter[str] = Counter()
        page_factories = [
            self._create_page_factory(rng, path_counts, anomaly)
            for anomaly in self._assign_anomalies(rng, self.pages)
        ]
        revisions = dict.fromkeys(page_factories, 0)
        for version in range(1, self.version + 1):
            removed_count, changed_count, added_count = (
                max(1, round(ratio * len(revisions)))
                for ratio in (_REMOVED_RATIO, _CHANGED_RATIO, _ADDED_RATIO)
            )
            sampled_factories = rng.sample(
                list(revisions), min(removed_count + changed_count, len(revisions))
            )
            revisions.update(dict.fromkeys(sampled_factories[:changed_count], version))
            for page_factory in sampled_factories[changed_count:]:
                del revisions[page_factory]
            revisions.update((self._create_page_factory(rng, path_counts, ""), 0) for _ in range(added_count))
        return [page_factory(revision) for page_factory, revision in revisions.items()]

    @cached_property
    def _initial_pages(self) -> Sequence[SimulatedPage]:
        return list(replace(self, version=0))

    def _assign_anomalies(self, rng: Random, page_count: int) -> list[str]:
        """Return the anomaly of each page ("" for none), in exact proportion to the `*_ratio` fields."""
        ratios = {
            "failed": self.failed_ratio,
            "not_found": self.not_found_ratio,
            "server_error": self.server_error_ratio,
            "thin": self.thin_ratio,
            "duplicate": self.duplicate_ratio,
            "non_english": self.non_english_ratio,
        }
        anomalies = [anomaly for anomaly, ratio in ratios.items() for _ in range(round(ratio * page_count))][
            :page_count
        ]
        anomalies += [""] * (page_count - len(anomalies))
        # Shuffle with a separate generator, so that the URLs do not depend on `ratios`.
        Random(rng.random()).shuffle(anomalies)
        return anomalies

    def _create_page_factory(
        self, rng: Random, path_counts: Counter[str], anomaly: str
    ) -> Callable[[int], SimulatedPage]:
        """Choose a page's URL, title and size, and return a function that builds it for a revision."""
        title = text_generator.generate_title(rng, self.kind)
        path = f"{rng.choice(vocabulary.URL_SECTIONS[self.kind].split())}/{title.lower().replace(' ', '-')}"
        path_counts[path] += 1
        url = f"{self.url}/{path}"
        if path_counts[path] > 1:
            url += f"-{path_counts[path]}"
        size_bytes = round(self.page_bytes * (1 + rng.uniform(-self.size_variation, self.size_variation)))
        return partial(self._build_page, url, title, size_bytes, anomaly)

    def _build_page(
        self, url: str, title: str, size_bytes: int, anomaly: str, revision: int
    ) -> SimulatedPage:
        language = "en"
        match anomaly:
            case "failed":
                error_code, error = Random(url).choice(_SCRAPE_ERRORS)
                return SimulatedPage(url, error=error, error_code=error_code)
            case "not_found":
                return SimulatedPage(url, "Page not found", "# Page not found\n\nIt may have moved.", 404)
            case "server_error":
                return SimulatedPage(url, "Internal Server Error", "# Internal Server Error", 500)
            case "thin":
                return SimulatedPage(url, title, f"# {title}\n\nComing soon.")
            case "duplicate":
                return SimulatedPage(url, title, "Loading...")
            case "non_english":
                rng = Random(url)
                language = rng.choice(list(vocabulary.NON_ENGLISH_LANGUAGES))
                title = text_generator.generate_non_english_phrase(rng, language, 3)
        return SimulatedPage(
            url,
            title,
            partial(self._generate_markdown, url, title, language, size_bytes, revision),
            language=language,
        )

    def _generate_markdown(self, url: str, title: str, language: str, size_bytes: int, revision: int) -> str:
        text = text_generator.generate_body(f"{self.seed} {url}", self.kind, self.url, size_bytes, language)
        if revision:
            # A revision replaces only the first block, which keeps diffs short.
            first_block = text_generator.generate_body(
                f"{self.seed} {url} {revision}", self.kind, self.url, 200, language
            )
            text = first_block + text.partition("\n\n")[2]
        if self.related_link_count:
            related_pages = Random(url).choices(self._initial_pages, k=self.related_link_count)
            text += "".join(
                f"See also [{page.url.rpartition('/')[2].replace('-', ' ')}]({page.url}).\n\n"
                for page in related_pages
            )
        return f"# {title}\n\n{text}"[:-2]
