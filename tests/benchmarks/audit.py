"""The site audit of 100,000 simulated pages with 50 links each, in three document formats."""

import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from random import Random

from crawlmon.model.audit import FindingQuery, Issue
from crawlmon.services.audit import run_audit
from crawlmon.services.verdicts import assess_crawls
from crawlmon.simulator import SimulatedPage
from crawlmon.store import Store
from crawlmon.store.database import connect
from crawlmon.store.index import PageIndex
from tests.benchmarks.harness import BenchmarkContext, measure_time, run_child
from tests.benchmarks.stores import add_pages, get_cached_store

_ORIGIN = "https://docs.example.com"
_CRAWL_ID = 1
_FORMATS = ("builtin", "markdown", "html")
_AUDIT_SCRIPT = f"""
from crawlmon.services.audit import run_audit
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.system.data_directory import DataDirectory
run_audit(PageIndex(Store(DataDirectory.from_environment())), {_CRAWL_ID})
"""

type LinkTriple = tuple[str, str, str]  # The URL, the fragment and the text.


def _build_url(page_number: int) -> str:
    return f"{_ORIGIN}/section-{page_number % 97}/topic-{page_number}.html"


def _generate_pages(page_count: int, document_format: str) -> Iterator[SimulatedPage]:
    """Each page has a menu with a broken link, links to random pages, and an external link of its own."""
    rng = Random(0)
    words = ["".join(rng.choices("etaoinshrdlcumwfgypb", k=rng.randint(2, 9))) for _ in range(5000)]
    menu = [(_build_url(number), "", f"Chapter {number}") for number in range(19)]
    menu.append((f"{_ORIGIN}/removed", "", "Imprint"))
    for page_number in range(page_count - 1):
        links = [
            (
                _build_url(rng.randrange(page_count - 1)),
                f"part-{index}" * (index < 10),
                " ".join(rng.choices(words, k=3)),
            )
            for index in range(29)
        ]
        links.append((f"https://git.example.org/edit/topic-{page_number}.md", "", "Edit this page"))
        paragraphs = [" ".join(rng.choices(words, k=20)) for _ in links]
        yield _build_page(page_number, document_format, menu, list(zip(paragraphs, links, strict=True)))
    yield SimulatedPage(f"{_ORIGIN}/removed", "Not found", "Not found", 404)


def _build_page(
    page_number: int, document_format: str, menu: list[LinkTriple], content: list[tuple[str, LinkTriple]]
) -> SimulatedPage:
    blocks = [("", link) for link in menu] + content
    references = [
        (prose, url + (fragment and f"#{fragment}"), text) for prose, (url, fragment, text) in blocks
    ]
    fields: dict[str, object] = {}
    if document_format == "builtin":
        fields["links"] = [url for _, (url, _, _) in blocks]
        fields["linkDetails"] = [[url, text, part] for _, (url, part, text) in blocks]
        fields["anchors"] = [f"part-{index}" for index in range(len(blocks))]
    elif document_format == "html":
        fields["rawHtml"] = "".join(
            f'<p id="part-{index}">{prose} <a href="{reference.removeprefix(_ORIGIN)}">{text}</a></p>'
            for index, (prose, reference, text) in enumerate(references)
        )
    markdown = "\n\n".join(f"{prose} [{text}]({reference})".strip() for prose, reference, text in references)
    return SimulatedPage(
        _build_url(page_number),
        f"Topic {page_number // 2}",
        f"{markdown}\n\n```\nprint({page_number})\n```",
        extra_fields=fields,
    )


def _populate_store(page_count: int, document_format: str, store: Store) -> None:
    assess_crawls(store, [add_pages(store, "large", _generate_pages(page_count, document_format))])


def run_benchmark(context: BenchmarkContext) -> None:
    """The crawl is assessed, as it is after its download, but has no index."""
    page_count = context.select_size(100_000, 2000)
    for document_format in _FORMATS:
        data_directory = get_cached_store(
            context,
            f"audit-{page_count}-{document_format}",
            partial(_populate_store, page_count, document_format),
        )
        for path in data_directory.path.glob("index.db*"):
            path.unlink()
        usage = run_child(
            sys.executable, "-c", _AUDIT_SCRIPT, env={"CRAWLMON_HOME": str(data_directory.path)}
        )
        report_metric = context.report_metric
        report_metric(f"{document_format}: first audit", usage["seconds"], "s", maximum=30)
        report_metric(f"{document_format}: CPU time", usage["cpu_seconds"], "s")
        report_metric(f"{document_format}: peak memory", usage["peak_memory_mb"], "MB", maximum=400)
        with closing(connect(data_directory.index_path)) as db:
            report_metric(
                f"{document_format}: stored size",
                db.pragma("page_count") * db.pragma("page_size") / 1e6,
                "MB",
            )
        with Store(data_directory) as store, PageIndex(store) as index:
            seconds = measure_time(partial(_read_first_screen, index, page_count))["seconds"]
        report_metric(f"{document_format}: second look", seconds * 1000, "ms", maximum=200)


def _read_first_screen(index: PageIndex, page_count: int) -> None:
    """Read the summary, the first findings, and the first referrers of the site-wide broken link."""
    summary = run_audit(index, _CRAWL_ID)
    finding = index.audits.list_findings(_CRAWL_ID, FindingQuery(), limit=50)[0]
    assert summary.link_count > 49.9 * (page_count - 1)
    assert (finding.issue, finding.referrer_count) == (Issue.BROKEN_LINK, page_count - 1)
    assert len(index.audits.list_referrers(_CRAWL_ID, finding, limit=50)) == 50
