"""Incremental exports. The sites are simulated."""

import csv
import io
import random
import re
from contextlib import closing
from functools import cache
from itertools import pairwise, product

import apsw
import openpyxl
import pyarrow.parquet
import pytest

from crawlmon.analysis import compare_crawls
from crawlmon.export import EXPORTERS, ExclusionReason
from crawlmon.model import PageFailure
from crawlmon.store.pages import build_page_id
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.exports import SITE_URL, export_to_path, read_jsonl

FULL_SCOPE_FIELDS = {"scope": "all", "page_limit": 1000}
PAGE_FORMATS = [name for name in EXPORTERS if name not in ("chunks", "failures", "screenshots")]
FORMATS_WITHOUT_IDS = ("raw", "llms-txt", "llms-full")
# These describe the fetch or the export, not the page.
FETCH_FIELDS = ("change", "job_id", "received_at")
FILTER_NAMES = ("exclude_errors", "exclude_thin", "exclude_duplicates", "path_prefix")


@cache
def build_text(seed, word_count=70):
    generator = random.Random(seed)
    return " ".join("".join(generator.choices("abcdefghij", k=6)) for _ in range(word_count)) + "."


def build_page(path, text=None, *, final_path=None, html=None, extracted_json=None, **metadata):
    text = build_text(path) if text is None else text
    document = build_document(SITE_URL + path, text, **{"title": f"Page {path.strip('/')}"} | metadata)
    document["metadata"]["url"] = SITE_URL + (final_path or path)
    return document | {"html": html or f"<p>{text}</p>", "json": extracted_json}


def add_crawl(store, job_id, documents, **options):
    return add_reconciled_crawl(store, job_id, documents, **FULL_SCOPE_FIELDS | options)


def read_table_rows(path, format_name):
    match format_name:
        case "csv":
            return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")))
        case "parquet":
            return pyarrow.parquet.read_table(path).to_pylist()
        case "sqlite":
            with closing(apsw.Connection(str(path))) as db:
                columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info('pages')")]
                return [dict(zip(columns, row, strict=True)) for row in db.execute("SELECT * FROM pages")]
        case "xlsx":
            header, *rows = openpyxl.load_workbook(io.BytesIO(path.read_bytes())).active.values
            return [dict(zip(header, row, strict=True)) for row in rows]
        case "langchain" | "llamaindex":
            return [row | row["metadata"] | {"metadata": None} for row in read_jsonl(path)]
    return read_jsonl(path)


def read_records(path, format_name):
    """Map each record's key (its id, file name or URL) to its URL and its content without FETCH_FIELDS."""
    if EXPORTERS[format_name].info.is_directory:
        texts = {
            file.relative_to(path).as_posix(): file.read_text("utf-8")
            for file in path.rglob(f"*{EXPORTERS[format_name].info.page_extension}")
        }
        return {
            name: (re.search('\nurl: "(.*)"', text)[1], re.sub(f"\n({'|'.join(FETCH_FIELDS)}): .*", "", text))
            for name, text in texts.items()
        }
    if format_name == "raw":
        return {row["metadata"]["sourceURL"]: (row["metadata"]["sourceURL"], row) for row in read_jsonl(path)}
    if format_name in FORMATS_WITHOUT_IDS:
        pattern = r"- \[.*\]\((\S+)\).*" if format_name == "llms-txt" else r"# .*\nSource: (.*)\n\n.*"
        return {match[1]: (match[1], match[0]) for match in re.finditer(pattern, path.read_text("utf-8"))}
    return {
        row["id"]: (row["url"], {key: value for key, value in row.items() if key not in FETCH_FIELDS})
        for row in read_table_rows(path, format_name)
    }


class Consumer:
    """Holds a full export, and applies incremental exports to it as the docs instruct."""

    def __init__(self, store, directory, format_name="jsonl", **filters):
        self._store = store
        self._directory = directory
        self._format_name = format_name
        self._filters = filters
        self.records = {}
        self.removed_rows = []

    def export_records(self, crawl, **options):
        path = self._directory / "output"
        report = export_to_path(
            self._store, crawl, path, self._format_name, overwrite=True, **self._filters | options
        )
        return report, read_records(path, self._format_name)

    def load_crawl(self, crawl):
        _, self.records = self.export_records(crawl)

    def apply_changes(self, old_crawl, new_crawl, **options):
        report, records = self.export_records(new_crawl, baseline_crawl_id=old_crawl.id, **options)
        self.records |= records
        self.removed_rows = read_jsonl(self._directory / "output.removed.jsonl")
        for row in self.removed_rows:
            key = row["url"] if self._format_name in FORMATS_WITHOUT_IDS else row.get("file", row["id"])
            self.records.pop(key, None)
        return report

    def get_texts(self):
        return {url.removeprefix(SITE_URL): row["markdown"] for url, row in self.records.values()}


def generate_versions(generator, path, other_path, has_ids):
    """Return the event, and the lists of old and new documents, of one page."""
    page = build_page(path)
    duplicate = build_page(path, build_text(other_path))
    edited = build_page(path, build_text(f"{path} edited"))
    thin = build_page(path, build_text(path, 30))
    not_found = build_page(path, build_text(f"{path} 404"), status=404)
    rate_limited = build_page(path, build_text(f"{path} 429"), status=429)
    versions_by_event = {
        "unchanged": ([page], [page]),
        "edited": ([page], [edited]),
        "added": ([], [page]),
        "absent": ([page], []),
        "failed": ([page], []),
        "not_found": ([page], [not_found]),
        "restored": ([not_found], [page]),
        "suspect": ([page], [rate_limited]),
        "suspect_respelled": ([page], [build_page(f"{path}/", f"Loading {path[-1]}", status=503)]),
        "recovered": ([rate_limited], [page]),
        "shrunk": ([page], [thin]),
        "grown": ([thin], [page]),
        "duplicated": ([page], [duplicate]),
        "diverged": ([duplicate], [edited]),
        "still_duplicate": ([duplicate], [duplicate]),
        "respelled": ([page], [build_page(f"{path}/", build_text(path))]),
        "aliased": ([page], [build_page(f"{path}-alias", build_text(path), final_path=path)]),
        "described": ([page], [build_page(path, description="A description.")]),
        "restyled": ([page], [build_page(path, html="<h1>Other markup</h1>")]),
        "repriced": tuple([build_page(path, extracted_json={"price": price})] for price in (10, 99)),
    }
    if has_ids:
        versions_by_event |= {"repeated": ([page], [page, edited]), "unrepeated": ([edited, page], [page])}
    event = generator.choice(list(versions_by_event))
    return event, *versions_by_event[event]


@pytest.mark.parametrize("format_name", PAGE_FORMATS)
def test_old_export_with_changes_applied_equals_new_export(store, tmp_path, format_name):
    for seed, filter_flags in enumerate(product((False, True), repeat=len(FILTER_NAMES))):
        generator = random.Random(f"{format_name} {seed}")
        filters = dict(zip(FILTER_NAMES, filter_flags, strict=True))
        filters["path_prefix"] = f"/{seed}/docs" if filters["path_prefix"] else ""
        paths = [f"/{seed}/{generator.choice(['docs', 'docs', 'blog'])}/p{index}" for index in range(12)]
        old_pages, new_pages = ([build_page(f"/{seed}/docs/home")] for _ in range(2))
        urls_by_event = {}
        for path, other_path in zip(paths, paths[1:] + paths[:1], strict=True):
            event, old_versions, new_versions = generate_versions(
                generator, path, other_path, format_name not in FORMATS_WITHOUT_IDS
            )
            urls_by_event.setdefault(event, set()).add(SITE_URL + path)
            old_pages += old_versions
            new_pages += new_versions
        generator.shuffle(new_pages)
        failures = list(map(PageFailure, urls_by_event.get("failed", ())))
        old_crawl = add_crawl(store, f"old {seed}", old_pages)
        new_crawl = add_crawl(store, f"new {seed}", new_pages, failures=failures)
        include_suspect = generator.random() < 0.3

        consumer = Consumer(store, tmp_path, format_name, **filters)
        consumer.load_crawl(old_crawl)
        old_records = dict(consumer.records)
        consumer.apply_changes(old_crawl, new_crawl, include_suspect=include_suspect)
        _, new_records = consumer.export_records(new_crawl)

        def get_urls(*events, urls_by_event=urls_by_event):
            return {url for event in events for url in urls_by_event.get(event, ())}

        not_seen_urls = {change.url for change in compare_crawls(store, old_crawl, new_crawl).not_seen}
        assert get_urls("failed") <= not_seen_urls <= get_urls("failed", "absent")
        kept_urls = not_seen_urls | (set() if include_suspect else get_urls("suspect", "suspect_respelled"))
        omitted_urls = kept_urls | {f"{url}/" for url in kept_urls} | get_urls("not_found")
        expected_records = {
            key: record for key, record in new_records.items() if record[0] not in omitted_urls
        }
        expected_records |= {key: record for key, record in old_records.items() if record[0] in kept_urls}
        assert consumer.records == expected_records, (filters, urls_by_event)


@pytest.fixture
def consumer(store, tmp_path):
    return Consumer(store, tmp_path)


@pytest.mark.parametrize(
    "suspect_page",
    [build_page("/a", "Too many requests", status=429), build_page("/a", ""), build_page("/a", "Loading...")],
)
def test_suspect_page_is_withheld_unless_included(store, consumer, suspect_page):
    old_crawl = add_crawl(store, "old", [build_page("/"), build_page("/a")])
    new_crawl = add_crawl(store, "new", [build_page("/"), suspect_page])
    consumer.load_crawl(old_crawl)
    report = consumer.apply_changes(old_crawl, new_crawl, exclude_thin=True)
    assert consumer.get_texts()["/a"] == build_text("/a")
    assert report.excluded_counts == {ExclusionReason.UNCHANGED: 1, ExclusionReason.SUSPECT: 1}
    assert any(message.startswith("Withheld 1 suspect page") for message in report.messages)
    consumer.apply_changes(old_crawl, new_crawl, include_suspect=True)
    assert consumer.get_texts()["/a"] == suspect_page["markdown"]


def test_good_text_survives_consecutive_bad_crawls(store, consumer):
    home_page = build_page("/")
    crawls = [
        add_crawl(store, "1", [home_page, build_page("/a")]),
        add_crawl(store, "2", [home_page, build_page("/a", "Request 1 failed", status=503)]),
        add_crawl(store, "3", [home_page, build_page("/a", "Request 2 failed", status=503)]),
        add_crawl(store, "4", [home_page], failures=[PageFailure(f"{SITE_URL}/a")]),
        add_crawl(store, "5", [home_page, build_page("/a", "Request 3 failed", status=503)]),
    ]
    consumer.load_crawl(crawls[0])
    for old_crawl, new_crawl in pairwise(crawls):
        consumer.apply_changes(old_crawl, new_crawl)
        assert consumer.get_texts()["/a"] == build_text("/a")


def test_duplicate_is_exported_when_original_is_removed(store, tmp_path):
    consumer = Consumer(store, tmp_path, exclude_duplicates=True)
    copy = build_page("/copy", build_text("/a"))
    old_crawl = add_crawl(store, "old", [build_page("/"), build_page("/a"), copy])
    new_crawl = add_crawl(store, "new", [build_page("/"), build_page("/a", status=404), copy])
    consumer.load_crawl(old_crawl)
    consumer.apply_changes(old_crawl, new_crawl)
    assert consumer.get_texts().keys() == {"/", "/copy"}


def test_removed_list_distinguishes_existing_pages(store, tmp_path):
    consumer = Consumer(store, tmp_path, exclude_thin=True)
    old_crawl = add_crawl(store, "old", list(map(build_page, ("/docs", "/thin", "/gone"))))
    new_pages = [
        build_page("/docs/", build_text("/docs")),
        build_page("/thin", build_text("/thin", 40)),
        build_page("/gone", status=404),
    ]
    report = consumer.apply_changes(old_crawl, add_crawl(store, "new", new_pages))
    assert [row["reason"] for row in consumer.removed_rows] == [
        f"The page exists at {SITE_URL}/docs/, which has another id.",
        "The page exists, and --no-thin excludes it.",
        "The URL returned HTTP 404.",
    ]
    assert any("Listed 1 removed page" in text and "2 obsolete ids" in text for text in report.messages)


def test_page_id_selection_deletes_no_unselected_existing_page(store, consumer):
    old_crawl = add_crawl(store, "old", list(map(build_page, ("/a", "/b", "/c", "/d"))))
    new_crawl = add_crawl(store, "new", list(map(build_page, ("/a/", "/b/", "/c"))))
    consumer.load_crawl(old_crawl)
    consumer.apply_changes(old_crawl, new_crawl, page_ids=(build_page_id(new_crawl.id, 0),))
    assert consumer.get_texts().keys() == {"/a/", "/b", "/c"}


def test_html_change_is_exported_only_to_formats_with_html(store, tmp_path):
    old_crawl = add_crawl(store, "old", [build_page("/", html="<p>One</p>")])
    new_crawl = add_crawl(store, "new", [build_page("/", html="<p>Two</p>")])
    written_counts = {
        name: export_to_path(
            store, new_crawl, tmp_path / name, name, baseline_crawl_id=old_crawl.id
        ).written_count
        for name in ("jsonl", "raw", "html")
    }
    assert written_counts == {"jsonl": 0, "raw": 1, "html": 1}
