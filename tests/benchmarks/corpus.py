"""Real text for the benchmarks: five manuals from Debian 12, converted to Markdown with their navigation.

Usage: python -m tests.benchmarks.corpus [DOC_DIRECTORY]

DOC_DIRECTORY is a /usr/share/doc that has the manuals. Without it, `apt-get download` fetches them. The
output in `CORPUS_DIRECTORY` is `truth.jsonl`, with one `ManualPage` a line, and the Firecrawl results
`week1.json` to `week5.json`, with a simulated edit to 2% of the pages each week.
"""

import shutil
import subprocess
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, batched, chain
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import msgspec
import turbohtml

from crawlmon.documents.html import convert_html
from crawlmon.simulator import SimulatedPage

CORPUS_DIRECTORY = Path(__file__).parents[2] / ".corpus"
_WEEK_COUNT = 5
_CHANGED_FRACTION = 0.02
_PAGES_PER_RUN = 20


class Manual(NamedTuple):
    package: str
    html_directory: str
    main_selector: str
    excluded_selector: str | None = None  # Navigation inside the main element.


MANUALS = {
    "python": Manual("python3.11-doc", "python3.11/html", "div.body"),
    "postgresql": Manual("postgresql-doc-15", "postgresql-doc-15/html", "body", ".navheader, .navfooter"),
    "sqlite": Manual("sqlite3-doc", "sqlite3", "body", "body > div.nosearch:first-child"),
    "git": Manual("git-doc", "git-doc", "body", "#footer"),
    "django": Manual("python-django-doc", "python-django-doc/html", "#yui-main"),
}


class ManualPage(msgspec.Struct):
    site: str
    url: str
    title: str
    markdown: str
    main_markdown: str | None  # None if the page has no element that matches `Manual.main_selector`.


def build_corpus(doc_directory: Path | None = None) -> None:
    """Replace `CORPUS_DIRECTORY`. Downloads the manuals if `doc_directory` is None."""
    with TemporaryDirectory() as download_directory:
        doc_directory = doc_directory or _download_manuals(Path(download_directory))
        pages = [page for site in MANUALS for page in _convert_manual(doc_directory, site)]
    shutil.rmtree(CORPUS_DIRECTORY, ignore_errors=True)
    CORPUS_DIRECTORY.mkdir()
    _write_weekly_crawls(pages)
    (CORPUS_DIRECTORY / "truth.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(pages))


def get_corpus_directory() -> Path:
    """Return `CORPUS_DIRECTORY`, after building the corpus if it is missing."""
    if not (CORPUS_DIRECTORY / "truth.jsonl").exists():
        build_corpus()
    return CORPUS_DIRECTORY


def list_weekly_crawl_paths() -> list[Path]:
    return sorted(get_corpus_directory().glob("week*.json"))


def generate_pages(
    page_count: int,
    page_bytes: int = 16_000,
    *,
    host: str = "docs.example.com",
    revision: int = 0,
    seed: int = 0,
) -> Iterator[SimulatedPage]:
    """Yield consecutive excerpts of the corpus, of 0.5 to 1.5 times `page_bytes`.

    1% of the pages have HTTP 404, and 1% have only a loading message. Each other text is unique to its page,
    `host` and `seed`, so none is deduplicated. A passage recurs only after the entire corpus, far beyond the
    compression window. 10% of the pages differ between values of `revision`.
    """
    text, offsets, origins = _concatenate_pages()
    rng = Random(f"{host} {seed}")
    stop = rng.randrange(len(text))
    for index in range(page_count):
        size = round(page_bytes * rng.uniform(0.5, 1.5))
        start = stop if stop + size < len(text) else 0
        stop = start + size
        stop = max(text.rfind(b" ", stop - 100, stop), 0) or stop
        path, title = origins[bisect_right(offsets, start) - 1]
        url = f"https://{host}/{path}-{seed}-{index}"
        if index % 100 == 98:
            yield SimulatedPage(url, "Page not found", "# Page not found\n\nIt may have moved.", 404)
        elif index % 100 == 99:
            yield SimulatedPage(url, title, "Loading...")
        else:
            footer = f"Reference p{index} of {host} {seed}, revision {revision if index % 10 == 0 else 0}."
            excerpt = text[start:stop].decode(errors="ignore")
            yield SimulatedPage(url, title, f"# {title}\n\n{excerpt}\n\n{footer}")


@cache
def _concatenate_pages() -> tuple[bytes, list[int], list[tuple[str, str]]]:
    """Return all the Markdown, each page's offset in it, and each page's (URL path, title).

    Runs of adjacent pages are shuffled, so that a few megabytes contain every manual.
    """
    lines = (get_corpus_directory() / "truth.jsonl").read_bytes()
    runs = list(batched(msgspec.json.Decoder(ManualPage).decode_lines(lines), _PAGES_PER_RUN, strict=False))
    Random(0).shuffle(runs)
    pages = list(chain.from_iterable(runs))
    texts = [f"{page.markdown}\n\n".encode() for page in pages]
    origins = [
        (f"{page.site}/{page.url.split('/', 3)[3].removesuffix('.html')}", page.title) for page in pages
    ]
    return b"".join(texts), list(accumulate(map(len, texts), initial=0)), origins


def _download_manuals(directory: Path) -> Path:
    packages = [manual.package for manual in MANUALS.values()]
    try:
        subprocess.run(["apt-get", "download", *packages], cwd=directory, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise click.ClickException(
            f"Could not download the manuals: {error} Run `apt-get update` on Debian 12, or pass a directory "
            "that has them to `python -m tests.benchmarks.corpus`."
        ) from error
    for package_path in directory.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package_path, directory / "root"], check=True)
    return directory / "root/usr/share/doc"


def _convert_manual(doc_directory: Path, site: str) -> Iterator[ManualPage]:
    manual = MANUALS[site]
    html_directory = doc_directory / manual.html_directory
    paths = sorted(path for path in html_directory.rglob("*.html") if not path.is_symlink())
    if not paths:
        raise click.ClickException(f"{html_directory} has no HTML files. They are in {manual.package}.")
    for path in paths:
        url = f"https://{site}.example/{path.relative_to(html_directory).as_posix()}"
        html = path.read_text(encoding="utf-8", errors="replace")
        content = convert_html(html, url, only_main_content=False)
        document = turbohtml.parse(html)
        if manual.excluded_selector:
            document.remove(manual.excluded_selector)
        main_element = document.select_one(manual.main_selector)
        main_markdown = None
        if main_element is not None:
            main_markdown = convert_html(main_element.html, url, only_main_content=False).markdown
        yield ManualPage(site, url, content.title, content.markdown, main_markdown)


def _write_weekly_crawls(pages: list[ManualPage]) -> None:
    rng = Random(0)
    documents = [
        {
            "markdown": page.markdown,
            "metadata": {"title": page.title, "sourceURL": page.url, "url": page.url, "statusCode": 200}
            | {"language": "en", "contentType": "text/html", "creditsUsed": 1},
        }
        for page in pages
    ]
    for week in range(1, _WEEK_COUNT + 1):
        for document in documents:
            document["metadata"]["scrapeId"] = str(uuid.UUID(int=rng.getrandbits(128), version=4))
        result = {"status": "completed", "completed": len(pages), "total": len(pages), "data": documents}
        (CORPUS_DIRECTORY / f"week{week}.json").write_bytes(msgspec.json.encode(result))
        for document in rng.sample(documents, round(len(documents) * _CHANGED_FRACTION)):
            paragraphs = document["markdown"].split("\n\n")
            paragraphs.insert(
                len(paragraphs) // 2, f"Simulated edit {rng.getrandbits(32)} after week {week}."
            )
            document["markdown"] = "\n\n".join(paragraphs)


@click.command(help=__doc__)
@click.argument(
    "doc_directory", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def main(doc_directory):
    build_corpus(doc_directory)
    text, _, origins = _concatenate_pages()
    click.echo(f"{CORPUS_DIRECTORY}: {len(origins):,} pages, {len(text) / 1e6:.1f} MB of Markdown")


if __name__ == "__main__":
    main()
