"""Accuracy of the suspect page classifier: python -m tests.benchmarks.suspect_pages CRAWL.json...

Each argument is a Firecrawl crawl of good pages. The benchmark counts how many of them are flagged, per host.
It then inserts the model-written pages of data/suspect_pages_holdout.txt into samples of those crawls.
"""

import json
import time
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

import click

from crawlmon.analysis.page_signals import TEMPLATE_SAMPLE_SIZE, build_site_template
from crawlmon.analysis.signal_cache import SignalCache
from crawlmon.analysis.suspect_pages import PreviousVersion, SuspectPageClassifier
from crawlmon.documents.decoders import decode_document
from crawlmon.store.pages import PageRow

HOLDOUT_PATH = Path(__file__).with_name("data") / "suspect_pages_holdout.txt"
TUNING_PATH = HOLDOUT_PATH.with_name("suspect_pages_tuning.txt")
SAMPLE_SIZE = 12
PAGE_NAMES = ["pricing", "team", "quickstart", "faq", "changelog", "careers"]


class Page(NamedTuple):
    url: str
    title: str
    markdown: str | None
    final_url: str = ""
    html: str | None = None


def classify_pages(pages, previous_page=None):
    """Return the reasons by index in `pages`. `previous_page` is the last good version of the last page."""

    def convert_page(index, page):
        row = PageRow(index, page.url, page.final_url, page.title, 200, "", "", 0, 0, 0, 0, "firecrawl")
        page_json = json.dumps({"markdown": page.markdown, "html": page.html}).encode()
        return row, decode_document(page_json, row.document_format)

    def find_previous_versions(rows):
        for row in rows:
            if previous_page and row.id == len(pages) - 1:
                yield PreviousVersion(row.id, previous_page.title, lambda: convert_page(0, previous_page)[1])

    converted = [convert_page(index, page) for index, page in enumerate(pages)]
    template = build_site_template(document for _, document in converted[:TEMPLATE_SAMPLE_SIZE])
    classifier = SuspectPageClassifier(SignalCache(template))
    for row, document in converted:
        classifier.add_page(row, document)
    return classifier.classify_pages(find_previous_versions)


def load_sites(paths):
    sites = defaultdict(list)
    for path in paths:
        content = json.loads(path.read_bytes())
        for document in content.get("data", [content]):
            metadata = document["metadata"]
            url = metadata["sourceURL"]
            page = Page(url, metadata.get("title") or "", document["markdown"], metadata.get("url", ""))
            sites[urlsplit(url).hostname].append(page)
    return sites


def load_cases(path=HOLDOUT_PATH):
    for section in path.read_text(encoding="utf-8").split("\n=== ")[1:]:
        header, _, body = section.partition("\n")
        label, title, *url = (field.strip() for field in header.split("|"))
        yield label, title, "".join(url), body.replace("\n", "\n\n")


def extract_frame(pages):
    """Return the lines that most of `pages` contain, split into a header and a footer."""
    line_counts = Counter(line for page in pages for line in set(page.markdown.split("\n")))
    lines = [
        line
        for line in dict.fromkeys(pages[0].markdown.split("\n"))
        if line.strip() and not line.startswith("```") and line_counts[line] > len(pages) / 2
    ]
    return "\n\n".join(lines[: len(lines) // 2]), "\n\n".join(lines[len(lines) // 2 :])


def measure_case(case, sample, request_ids):
    """Yield each scenario's name, and whether the case's page was flagged in it."""
    label, title, url, body = case
    header, footer = extract_frame(sample)

    def build_page(name, is_framed):
        path = url if label == "good" else f"/{name}"
        request_id = f"{Random(next(request_ids)).getrandbits(64):016x}"
        final_url = "" if label == "good" else url.format(path=quote(path, safe=""), id=request_id)
        text = body.replace("{id}", request_id)
        text = f"{header}\n\n{text}\n\n{footer}" if is_framed else text
        return Page(
            urljoin(sample[0].url, path), title, text, final_url and urljoin(sample[0].url, final_url)
        )

    def is_last_page_flagged(pages, previous_page=None):
        return len(pages) - 1 in classify_pages(pages, previous_page)

    framed_page = build_page(PAGE_NAMES[0], is_framed=True)
    if label != "menu":
        yield "one page, bare", is_last_page_flagged([*sample, build_page(PAGE_NAMES[0], is_framed=False)])
    yield "one page, in the site's frame", is_last_page_flagged([*sample, framed_page])
    if label != "good":
        longest_page = max(sample, key=lambda page: len(page.markdown))
        yield "one page, after a good version", is_last_page_flagged([*sample, framed_page], longest_page)
        yield "every page", is_last_page_flagged([build_page(name, is_framed=True) for name in PAGE_NAMES])


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--holdout/--no-holdout", default=True, help="Measure the model-written pages too.")
@click.option("--verbose", is_flag=True, help="Print each wrong verdict.")
def main(paths, holdout, verbose):
    sites = load_sites(paths)
    for host, pages in sites.items():
        started_at = time.process_time()
        reasons = classify_pages(pages)
        rate = len(pages) / (time.process_time() - started_at)
        click.echo(f"{host}: {len(reasons)} of {len(pages):,} flagged, {rate:,.0f} pages per CPU-second")
        for index, reason in reasons.items() if verbose else ():
            click.echo(f"  {reason} {pages[index].url}")
    samples = [
        Random(0).sample(pages, min(SAMPLE_SIZE, len(pages))) for pages in sites.values() if len(pages) > 5
    ]
    results = defaultdict(list)
    request_ids = count()
    for index, case in enumerate(load_cases() if holdout else ()):
        is_good = case[0] == "good"
        for scenario, is_flagged in measure_case(case, samples[index % len(samples)], request_ids):
            results["short good pages" if is_good else "walls", scenario].append(is_flagged)
            if verbose and is_flagged == is_good:
                click.echo(f"  wrong: {case[0]} {case[1]!r} ({scenario})")
    for (kind, scenario), verdicts in results.items():
        click.echo(f"{kind}, {scenario}: {sum(verdicts)} of {len(verdicts)} flagged")


if __name__ == "__main__":
    main()
