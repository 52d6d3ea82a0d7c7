"""Parses the output of each export format with an independent reader."""

import codecs
import csv
import hashlib
import json
import re
import shutil
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import apsw
import duckdb
import openpyxl
import pytest
import yaml
from openpyxl.utils.escape import unescape

from crawlmon.export import EXPORTERS, ExclusionReason, PageSelection, infer_exporter
from crawlmon.export.destinations import Destination
from crawlmon.export.formats.xlsx import XlsxExporter
from crawlmon.model import (
    CrawlmonError,
    FailureKind,
    JobKind,
    PageFailure,
    PageOrigin,
    RemoteJob,
    ResultKind,
    ResultUpdate,
)
from crawlmon.pipeline.records import COLUMNS
from crawlmon.pipeline.selection import PageStream
from crawlmon.store.compaction import Compactor
from tests.support.crawls import SOURCE, add_pages, add_reconciled_crawl, build_document
from tests.support.exports import EDGE_CASE_DOCUMENTS, SITE_URL, build_documents, export_to_path, read_jsonl

EXPECTED_PAGES = [
    (document["metadata"]["sourceURL"], document["metadata"]["title"], document["markdown"])
    for document in EDGE_CASE_DOCUMENTS
]


@pytest.fixture
def crawl(store):
    """A reconciled crawl with both packed and loose pages."""
    add_pages(store, "job", EDGE_CASE_DOCUMENTS[:6])
    Compactor(store).pack_batch()
    return add_reconciled_crawl(store, "job", EDGE_CASE_DOCUMENTS[6:])


def split_front_matter(text):
    _, front_matter, body = re.split(r"^---\n", text, maxsplit=2, flags=re.MULTILINE)
    return yaml.safe_load(front_matter), body


@pytest.mark.parametrize(
    ("format_name", "read_function"), [("jsonl", "read_json"), ("parquet", "read_parquet")]
)
def test_duckdb_reads_every_page_with_one_type_per_column(
    store, crawl, output_directory, format_name, read_function
):
    export_to_path(store, crawl, output_directory / "pages", format_name)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        relation = connection.sql(
            f"SELECT * FROM {read_function}(?)", params=[str(output_directory / "pages")]
        )
        column_types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        rows = relation.select("* EXCLUDE (received_at)").fetchall()
    assert tuple(column_types) == COLUMNS
    assert column_types["status_code"] == "BIGINT"
    assert "JSON" not in column_types.values()
    assert [(row[1], row[3], row[10]) for row in rows] == EXPECTED_PAGES
    assert not any(None in row for row in rows)


def test_jsonl_record_has_documented_values(store, crawl, output_directory):
    export_to_path(store, crawl, output_directory / "pages.jsonl")
    rows = read_jsonl(output_directory / "pages.jsonl")
    assert rows[0]["id"] == str(uuid.uuid5(uuid.NAMESPACE_URL, f"{SITE_URL}/"))
    assert len({row["id"] for row in rows}) == len(EDGE_CASE_DOCUMENTS)
    assert [row["final_url"] for row in rows[:2]] == [f"{SITE_URL}/", f"{SITE_URL}/b"]
    assert [row["description"] for row in rows[:3]] == ["The site.", "", "@one"]
    assert [row["status_code"] for row in rows[4:7]] == [404, 200, 0]
    assert all(row["content_hash"] == hashlib.sha256(row["markdown"].encode()).hexdigest() for row in rows)


def test_sqlite_export_writes_every_page_to_one_file(store, crawl, output_directory):
    export_to_path(store, crawl, output_directory / "pages.sqlite", "sqlite")
    with closing(apsw.Connection(str(output_directory / "pages.sqlite"))) as connection:
        assert (
            connection.execute("SELECT url, title, markdown FROM pages ORDER BY rowid").fetchall()
            == EXPECTED_PAGES
        )
    assert [path.name for path in output_directory.iterdir()] == ["pages.sqlite"]


@pytest.mark.parametrize(
    ("format_name", "id_key", "text_key"),
    [("langchain", "id", "page_content"), ("llamaindex", "id_", "text")],
)
def test_rag_documents_have_scalar_metadata(store, crawl, output_directory, format_name, id_key, text_key):
    export_to_path(store, crawl, output_directory / "pages.jsonl", format_name)
    rows = read_jsonl(output_directory / "pages.jsonl")
    assert [
        (row["metadata"]["sourceURL"], row["metadata"]["title"], row[text_key]) for row in rows
    ] == EXPECTED_PAGES
    assert len({row[id_key] for row in rows}) == len(rows)
    assert {type(value) for row in rows for value in row["metadata"].values()} == {str, int}


def test_llamaindex_embedded_metadata_fits_chunk_size(store, crawl, output_directory):
    export_to_path(store, crawl, output_directory / "pages.jsonl", "llamaindex")
    for row in read_jsonl(output_directory / "pages.jsonl"):
        for excluded_keys in (row["excluded_embed_metadata_keys"], row["excluded_llm_metadata_keys"]):
            assert (
                sum(len(str(value)) for key, value in row["metadata"].items() if key not in excluded_keys)
                < 128
            )


def test_raw_export_preserves_document_bytes(store, crawl, output_directory):
    export_to_path(store, crawl, output_directory / "raw.jsonl", "raw")
    assert (output_directory / "raw.jsonl").read_bytes().splitlines() == [
        json.dumps(document).encode() for document in EDGE_CASE_DOCUMENTS
    ]


def test_extract_job_exports_as_raw_and_rejects_page_formats(store, output_directory):
    result_json = b'{\r\n "price": "a\\nb"\n}'
    with store.write() as transaction:
        job = transaction.attach_job(SOURCE, RemoteJob("extract", JobKind.EXTRACT))
        transaction.apply_updates(
            job, result_json, [ResultUpdate(ResultKind.ANSWER, "", 0, len(result_json))], PageOrigin.WEBHOOK
        )
    report = export_to_path(store, job, output_directory / "raw.jsonl", "raw")
    assert read_jsonl(output_directory / "raw.jsonl") == [{"price": "a\nb"}]
    assert report.messages[0].startswith("Wrote 1 result to")
    with pytest.raises(CrawlmonError, match="raw format"):
        export_to_path(store, job, output_directory / "pages.jsonl")


@pytest.mark.parametrize("output", ["site", "site.zip"])
def test_markdown_files_contain_front_matter_and_text(store, crawl, output_directory, output):
    export_to_path(store, crawl, output_directory / output, "markdown")
    assert [path.name for path in output_directory.iterdir()] == [output]
    site_directory = output_directory / "site"
    if output.endswith(".zip"):
        shutil.unpack_archive(output_directory / output, site_directory)
    exported_pages = []
    for path in site_directory.rglob("*.md"):
        fields, body = split_front_matter(path.read_bytes().decode())
        exported_pages.append((fields["url"], fields["title"], body.removeprefix("\n")))
    assert sorted(exported_pages) == sorted(EXPECTED_PAGES)
    assert (site_directory / "example.com" / "index.md").is_file()
    assert (site_directory / "example.com" / "docs" / "a.md").is_file()


def test_html_export_excludes_pages_without_html(store, output_directory):
    html_document = build_document(f"{SITE_URL}/a", title="--> <script>") | {"html": "<p>é</p>"}
    crawl = add_pages(
        store,
        "job",
        [
            html_document,
            build_document(f"{SITE_URL}/b") | {"rawHtml": "<b>"},
            build_document(f"{SITE_URL}/c"),
        ],
    )
    report = export_to_path(store, crawl, output_directory / "site", "html")
    comment, html = (output_directory / "site/example.com/a.html").read_text("utf-8-sig").split("-->\n")
    assert html.endswith("</title>\n<p>é</p>")
    assert split_front_matter(comment)[0]["title"] == "--> <script>"
    assert report.written_count == 2
    assert report.excluded_counts == {ExclusionReason.NO_HTML: 1}


def test_html_export_fails_if_no_page_has_html(store, output_directory):
    with pytest.raises(CrawlmonError, match="None of the selected pages has HTML"):
        export_to_path(store, add_pages(store, "job", build_documents(2)), output_directory / "site", "html")
    assert not list(output_directory.iterdir())


def assert_cells_complete_or_marked_truncated(rows, unescape_cell):
    for row, expected in zip(rows, EXPECTED_PAGES, strict=True):
        for column, original_text in zip(("url", "title", "markdown"), expected, strict=True):
            cell = unescape_cell(row[column] or "")
            assert len(cell.encode("utf-16-le")) <= 2 * 32_767
            if f"{column} ({len(original_text)} characters in full)" in (row["cut"] or ""):
                assert original_text.startswith(cell)
                assert 16_000 < len(cell) < len(original_text)
            else:
                assert cell == original_text


def test_csv_export_has_byte_order_mark_and_escapes_formulas(store, crawl, output_directory):
    report = export_to_path(store, crawl, output_directory / "pages.csv", "csv")
    assert (output_directory / "pages.csv").read_bytes().startswith(codecs.BOM_UTF8)
    with (output_directory / "pages.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, strict=True))
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert_cells_complete_or_marked_truncated(rows, lambda cell: cell.removeprefix("'"))
    assert report.truncated_count == 3


def test_xlsx_export_has_only_string_and_number_cells(store, crawl, output_directory):
    export_to_path(store, crawl, output_directory / "pages.xlsx", "xlsx")
    headers, *rows = openpyxl.load_workbook(output_directory / "pages.xlsx")["Pages"].rows
    assert {cell.data_type for row in rows for cell in row} == {"s", "n"}
    rows = [{header.value: cell.value for header, cell in zip(headers, row, strict=True)} for row in rows]
    assert_cells_complete_or_marked_truncated(rows, unescape)
    assert rows[4]["status_code"] == 404


def test_xlsx_export_adds_sheet_at_row_limit(store, output_directory):
    pages = PageStream(
        store, add_pages(store, "job", build_documents(5)), PageSelection(), url_occurrences={}
    )
    stats = XlsxExporter(max_rows_per_sheet=2).write_pages(
        pages, Destination(output_directory / "pages.xlsx")
    )
    assert stats.written_count == 5
    assert stats.size_bytes == (output_directory / "pages.xlsx").stat().st_size
    sheets = [
        [row[3] for row in sheet.values] for sheet in openpyxl.load_workbook(output_directory / "pages.xlsx")
    ]
    assert sheets == [["title", "Page 0", "Page 1"], ["title", "Page 2", "Page 3"], ["title", "Page 4"]]


def test_llms_txt_follows_specification(store, output_directory):
    crawl = add_pages(
        store,
        "job",
        [
            *EDGE_CASE_DOCUMENTS,
            build_document(f"{SITE_URL}/optional/a"),
            build_document(f"{SITE_URL}/Docs/z"),
        ],
    )
    export_to_path(store, crawl, output_directory / "llms.txt", "llms-txt")
    preamble, *sections = (output_directory / "llms.txt").read_text("utf-8").split("\n## ")
    assert preamble == "# example.com\n\n> The site.\n\nEach section links to pages of this site.\n"
    links = {}
    for section in sections:
        section_name, separator_line, *lines = section.splitlines()
        assert section_name not in links
        assert separator_line == ""
        links[section_name] = [re.fullmatch(r"- \[[^\]<]+\]\(([^)\s]+)\)(: .+)?", line)[1] for line in lines]
    assert sorted(unquote(url) for urls in links.values() for url in urls) == sorted(
        unquote(row.url) for row in store.pages.iter_pages(crawl.id, crawl.page_count)
    )
    assert len(links["Docs"]) == 5
    assert "Optional" not in links


def test_llms_full_contains_url_and_text_of_each_page(store, crawl, output_directory):
    export_to_path(store, crawl, output_directory / "llms-full.txt", "llms-full")
    urls_and_texts = re.split(
        r"# .*\nSource: (.*)\n\n", (output_directory / "llms-full.txt").read_bytes().decode()
    )
    assert [unquote(url) for url in urls_and_texts[1::2]] == [unquote(url) for url, _, _ in EXPECTED_PAGES]
    assert urls_and_texts[2::2] == [f"{markdown}\n\n---\n\n" for _, _, markdown in EXPECTED_PAGES]


def test_llms_full_splits_at_page_boundaries(store, output_directory):
    crawl = add_pages(store, "job", build_documents(20))
    export_to_path(store, crawl, output_directory / "unsplit.txt", "llms-full")
    export_to_path(store, crawl, output_directory / "parts", "llms-full", split_bytes=2000)
    parts = [path.read_bytes() for path in sorted((output_directory / "parts").glob("*.txt"))]
    assert b"".join(parts) == (output_directory / "unsplit.txt").read_bytes()
    assert all(part.startswith(b"# Page") and len(part) <= 2000 for part in parts)


def test_failures_export_lists_urls_with_errors(store, output_directory):
    failures = [
        PageFailure(f"{SITE_URL}/a", "=Timed out", "TIMEOUT"),
        PageFailure(f"{SITE_URL}/b", kind=FailureKind.SKIPPED),
    ]
    crawl = add_reconciled_crawl(store, "job", build_documents(1), failures=failures)
    export_to_path(store, crawl, output_directory / "failed.csv", "failures")
    assert list(csv.reader((output_directory / "failed.csv").read_text("utf-8-sig").splitlines())) == [
        ["url", "kind", "code", "message"],
        [f"{SITE_URL}/a", "failed", "TIMEOUT", "'=Timed out"],
        [f"{SITE_URL}/b", "skipped", "", ""],
    ]


@pytest.mark.parametrize("format_name", EXPORTERS)
def test_every_format_exports_empty_crawl(store, output_directory, format_name):
    assert (
        export_to_path(
            store, add_pages(store, "job", []), output_directory / "pages", format_name
        ).written_count
        == 0
    )
    assert [path.name for path in output_directory.iterdir()] == ["pages"]


@pytest.mark.parametrize(
    ("output", "format_name"),
    [("a.JSONL", "jsonl"), ("-", "jsonl"), ("a.csv", "csv"), ("a.db", "sqlite"), ("site", "markdown"),
     ("a.zip", "markdown"), ("llms.txt", "llms-txt"), ("out/llms-full.txt", "llms-full")],
)  # fmt: skip
def test_infer_exporter_selects_format_by_file_name(output, format_name):
    assert infer_exporter(output).info.name == format_name


def test_docs_list_every_format_and_column():
    docs_text = (Path(__file__).parents[2] / "docs/export.md").read_text("utf-8")
    assert [term for term in (*EXPORTERS, *COLUMNS) if f"| `{term}` |" not in docs_text] == []
