"""Each field of a document is exported, or is named in the report."""

import csv
import json
from contextlib import closing
from html.parser import HTMLParser

import apsw
import duckdb
import pyarrow.parquet
import pytest

from crawlmon.model import Health, PageOrigin, PageUpdate, RemoteJob
from crawlmon.services.screenshots import save_screenshots
from tests.support.crawls import SOURCE, add_pages, add_reconciled_crawl, build_document
from tests.support.exports import SITE_URL, build_documents, export_to_path, read_jsonl, snapshot_directory
from tests.support.screenshots import PNG_DATA_URI, PNG_IMAGE, build_screenshot_document

RELEASED_COLUMNS = [
    *("id", "url", "final_url", "title", "description", "language", "status_code", "change", "job_id"),
    *("received_at", "content_hash", "markdown"),
]
ADDED_COLUMNS = ["summary", "json", "links", "metadata", "other_fields"]
SIGNED_URL = "https://cdn.test/a.png?signature=SECRET"
FULL_DOCUMENT = build_document(f"{SITE_URL}/a", robots=["index", "follow"], screenshot=SIGNED_URL) | {
    "summary": "A summary.",
    "json": {"price": 10**30, "video": "https://video.test/watch?v=1", "headers": {"a": "b"}},
    "links": [f"{SITE_URL}/b?page=2"],
    "html": "<p>Text</p>",
    "images": [f"{SITE_URL}/a.png?width=2"],
    "screenshot": SIGNED_URL,
    "audio": "https://cdn.test/a.mp3?signature=SECRET",
    "actions": {"screenshots": [f"{SIGNED_URL}2"], "pdfs": ["https://cdn.test/a.pdf?signature=SECRET"]},
}


def read_sqlite_rows(path):
    with closing(apsw.Connection(str(path))) as connection:
        connection.row_trace = lambda cursor, row: {
            column[0]: value for column, value in zip(cursor.get_description(), row, strict=True)
        }
        return connection.execute("SELECT * FROM pages").fetchall()


ROW_READERS = {
    "jsonl": read_jsonl,
    "parquet": lambda path: pyarrow.parquet.read_table(path).to_pylist(),
    "sqlite": read_sqlite_rows,
    "csv": lambda path: list(csv.DictReader(path.read_text("utf-8-sig").splitlines())),
}


def add_raw_page(store, raw_json):
    with store.write() as transaction:
        crawl = transaction.attach_job(SOURCE, RemoteJob("job"))
        page = PageUpdate(key="page", url=f"{SITE_URL}/a", start=0, end=len(raw_json))
        transaction.apply_updates(crawl, raw_json, [page], PageOrigin.WEBHOOK)
    return crawl


@pytest.mark.parametrize("format_name", ROW_READERS)
def test_flat_format_appends_document_fields_as_text_columns(store, output_directory, format_name):
    crawl = add_pages(store, "job", [FULL_DOCUMENT, build_document(f"{SITE_URL}/b")])
    report = export_to_path(store, crawl, output_directory / "pages", format_name)
    full_row, minimal_row = ROW_READERS[format_name](output_directory / "pages")
    assert list(full_row) == RELEASED_COLUMNS + (["cut"] if format_name == "csv" else []) + ADDED_COLUMNS
    assert full_row["summary"] == FULL_DOCUMENT["summary"]
    assert json.loads(full_row["json"]) == FULL_DOCUMENT["json"]
    assert json.loads(full_row["links"]) == FULL_DOCUMENT["links"]
    assert json.loads(full_row["metadata"])["robots"] == ["index", "follow"]
    assert json.loads(full_row["other_fields"])["images"] == FULL_DOCUMENT["images"]
    assert [minimal_row[name] for name in ("summary", "json", "links", "other_fields")] == [
        *("", "null", "[]", "{}")
    ]
    assert "SECRET" not in str(full_row)
    assert report.omitted_field_counts == {"html": 1, "screenshot": 1}


def test_duckdb_infers_text_columns_for_mixed_json_types(store, output_directory):
    documents = [build_document(f"{SITE_URL}/a") | {"json": value} for value in ({"a": 1}, [2], "b", None)]
    export_to_path(store, add_pages(store, "job", documents), output_directory / "pages.jsonl")
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        relation = connection.read_json(str(output_directory / "pages.jsonl")).select(*ADDED_COLUMNS)
        assert set(map(str, relation.types)) == {"VARCHAR"}


@pytest.mark.parametrize(
    ("format_name", "expected_fields"),
    [
        ("langchain", "html links metadata images screenshot audio actions"),
        ("markdown", "html links metadata images screenshot audio actions"),
        ("html", "links metadata images screenshot audio actions"),
        ("llms-full", "html summary json links metadata images screenshot audio actions"),
        ("raw", ""),
    ],
)
def test_report_names_omitted_fields(store, output_directory, format_name, expected_fields):
    crawl = add_pages(store, "job", [FULL_DOCUMENT, build_document(f"{SITE_URL}/b") | {"links": None}])
    report = export_to_path(store, crawl, output_directory / "pages", format_name)
    assert report.omitted_field_counts == dict.fromkeys(expected_fields.split(), 1)
    assert all(f"{name} (1 page)" in " ".join(report.messages) for name in expected_fields.split())


def test_rag_metadata_has_summary_and_extracted_json(store, output_directory):
    export_to_path(store, add_pages(store, "job", [FULL_DOCUMENT]), output_directory / "pages", "langchain")
    (row,) = read_jsonl(output_directory / "pages")
    assert row["metadata"]["summary"] == FULL_DOCUMENT["summary"]
    assert json.loads(row["metadata"]["json"]) == FULL_DOCUMENT["json"]


def test_raw_export_masks_only_signatures(store, output_directory):
    export_to_path(store, add_pages(store, "job", [FULL_DOCUMENT]), output_directory / "raw.jsonl", "raw")
    expected_json = json.dumps(FULL_DOCUMENT).replace("SECRET2", "SECRET").replace("signature=SECRET", "***")
    assert (output_directory / "raw.jsonl").read_text() == f"{expected_json}\n"


@pytest.mark.parametrize("depth", [20_000, 200_000, 2_000_000])
def test_deeply_nested_metadata_exports_text_or_is_counted(store, output_directory, depth):
    nested_value = b"[" * depth + b"]" * depth
    crawl = add_raw_page(
        store, b'{"metadata": {"a": %b, "language": "en"}, "markdown": "Text"}' % nested_value
    )
    report = export_to_path(store, crawl, output_directory / "pages.jsonl")
    (row,) = read_jsonl(output_directory / "pages.jsonl")
    outcome = (row["markdown"], row["language"], report.invalid_count)
    assert outcome in [("Text", "en", 0), ("", "", 1)]  # The recursion limit depends on the stack size.


def test_report_counts_undecodable_document(store, output_directory):
    report = export_to_path(store, add_raw_page(store, b'{"markdown": "Te'), output_directory / "pages")
    assert report.invalid_count == 1
    assert any("could not be decoded" in message for message in report.messages)


def test_html_export_is_inert(store, output_directory):
    html = """<html><head><meta http-equiv="refresh" content="0;url=https://other.test"><script>run()</script>
        <link rel="stylesheet" href="a.css"><style>@import "run()"</style></head><body onload="run()">
        <h1 id="top" style="background: url(run())">Heading</h1><a href=" jav&#9;ascript:run()">a</a>
        <a href="../b">b</a><img src="a.png" onerror="run()"><iframe srcdoc="<script>run()</script>"></iframe>
        <svg><script>run()</script></svg><form action="/"><button formaction="run()">Go</button></form>
        <noscript><p title="</noscript><img src=x onerror=run()>"></noscript><object data="a.swf"></object>"""
    document = build_document(f"{SITE_URL}/docs/a", title="</title><script>") | {"html": html}
    export_to_path(store, add_pages(store, "job", [document]), output_directory / "site", "html")
    output = (output_directory / "site/example.com/docs/a.html").read_text("utf-8-sig")
    elements = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(output)
    assert {tag for tag, _ in elements} == {"meta", "base", "title", "h1", "a", "img"}
    assert "run()" not in output
    assert elements[0][1]["content"].startswith("default-src 'none'")
    assert elements[1] == ("base", {"href": f"{SITE_URL}/docs/a"})
    assert '<h1 id="top">Heading</h1>' in output
    assert '<a href="../b">b</a>' in output


def test_screenshots_export_writes_saved_images_and_counts_the_rest(store, output_directory):
    documents = [
        build_screenshot_document(PNG_DATA_URI, "/docs/a") | {"actions": {"screenshots": [PNG_DATA_URI]}},
        build_screenshot_document("data:text/plain;base64,", "/docs/b"),
        build_screenshot_document(PNG_DATA_URI, "/blog/c"),
        build_document(f"{SITE_URL}/docs/d"),
    ]
    crawl = add_pages(store, "job", documents)
    save_screenshots(store)
    report = export_to_path(store, crawl, output_directory / "out", "screenshots", path_prefix="/docs")
    assert snapshot_directory(output_directory / "out/example.com") == {
        "docs": None,
        "docs/a~1.png": PNG_IMAGE,
        "docs/a~2.png": PNG_IMAGE,
    }
    assert (report.written_count, report.unsaved_screenshot_count) == (2, 1)


@pytest.mark.parametrize("format_name", ["jsonl", "failures"])
def test_report_has_health_and_suspect_count(store, output_directory, format_name):
    documents = [*build_documents(3), build_document(f"{SITE_URL}/error", status=500)]
    crawl = add_reconciled_crawl(store, "job", documents)
    report = export_to_path(store, crawl, output_directory / "pages", format_name)
    assert (report.health, report.suspect_count) == (Health.WARNING, 1)
    assert any("health is warning: 1 suspect page" in message for message in report.messages)
