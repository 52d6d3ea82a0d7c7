import gzip
import json
from pathlib import Path

import pytest

from crawlmon.importers import import_file
from crawlmon.importers.files import is_possible_url_list
from crawlmon.model import CrawlmonError
from tests.support.crawls import add_pages, build_document, read_imported_pages
from tests.support.exports import export_to_path

INPUT_DIRECTORY = Path(__file__).with_name("inputs")
URL = "https://garden.example/beans"
KALE_URL = "https://garden.example/kale"
TEXT = "# Beans\n\nHow to grow beans."
PAGE = (URL, "Beans", 200, TEXT)
METADATA = {"title": "Beans", "sourceURL": URL, "statusCode": 200}
DOCUMENT = {"markdown": TEXT, "metadata": METADATA}
V0_DOCUMENT = {"content": TEXT, "metadata": {"title": "Beans", "sourceURL": URL, "pageStatusCode": 200}}
RESPONSE = {"success": True, "data": [DOCUMENT]}


def import_value(store, tmp_path, value):
    (tmp_path / "saved.json").write_text(json.dumps(value))
    return import_file(store, tmp_path / "saved.json")


@pytest.mark.parametrize(
    ("file_name", "expected_pages"),
    [
        ("apify_dataset.jsonl", [PAGE, (KALE_URL, "Not found", 404, "# Not found\n\nNo such page.")]),
        ("crawl4ai_results.json", [PAGE, (KALE_URL, "Kale", 404, "# Kale\n\nHow to grow kale.")]),
        ("firecrawl_mcp_result.json", [PAGE]),
        ("firecrawl_search.json", [PAGE]),
        ("langchain_documents.json", [PAGE]),
        ("soft_hyphen.json", [(URL, "Beans", 200, "Das Ge\xadwächs\xadhaus hat eine \ufb02ache Decke.")]),
    ],
)
def test_import_reads_sample_file(store, tmp_path, file_name, expected_pages):
    report = import_file(store, INPUT_DIRECTORY / file_name)
    assert read_imported_pages(store, report) == expected_pages
    assert report.omissions.messages == []
    assert not is_possible_url_list(INPUT_DIRECTORY / file_name)
    (tmp_path / "saved.gz").write_bytes(gzip.compress((INPUT_DIRECTORY / file_name).read_bytes()))
    assert import_file(store, tmp_path / "saved.gz").job_id == report.job_id


SHAPES = {
    "v0": {"status": "completed", "current": 1, "data": [V0_DOCUMENT]},
    "v0_running": {"status": "active", "data": None, "partial_data": [V0_DOCUMENT]},
    "v0_webhook": {"success": True, "jobId": "j", "data": [{"content": V0_DOCUMENT}]},
    "flattened": {"markdown": TEXT} | METADATA,
    "dotted_keys": {"markdown": TEXT} | {f"metadata.{key}": value for key, value in METADATA.items()},
    "renamed_keys": {"URL": URL, "Title": "Beans", "Status_Code": "200", "Content": TEXT},
    "apify_flattened": {"url": URL, "crawl/httpStatusCode": 200, "metadata/title": "Beans", "text": TEXT},
    "webhooks": [
        {"success": True, "type": "crawl.started", "id": "j", "data": [], "metadata": {"url": KALE_URL}},
        {"success": True, "type": "crawl.page", "id": "j", "data": [DOCUMENT]},
    ],
    "n8n": [{"json": RESPONSE, "pairedItem": {"item": 0}}],
    "request_log": [{"headers": {"host": "a.example"}, "body": json.dumps(RESPONSE)}],
    "json_rpc": {"jsonrpc": "2.0", "result": {"content": [{"type": "text", "text": json.dumps(RESPONSE)}]}},
    "mcp_structured": {
        "content": [{"type": "text", "text": json.dumps(RESPONSE)}],
        "structuredContent": RESPONSE,
    },
    "keyed_by_url": {URL: DOCUMENT},
    "langchain_js": [{"pageContent": TEXT, "metadata": {"source": URL, "title": "Beans", "status": 200}}],
    "langchain_dumpd": {"lc": 1, "id": ["Document"], "kwargs": {"page_content": TEXT, "metadata": METADATA}},
    "llamaindex": {"id_": "1", "metadata": METADATA, "text_resource": {"text": TEXT}},
}


@pytest.mark.parametrize("value", SHAPES.values(), ids=SHAPES)
def test_import_finds_page_in_every_shape(store, tmp_path, value):
    assert read_imported_pages(store, import_value(store, tmp_path, value)) == [PAGE]


def test_import_reports_pages_without_url_status_or_text(store, tmp_path):
    report = import_file(store, INPUT_DIRECTORY / "sdk_without_source_url.json")
    assert report.messages[1:3] == [
        "The input has no URL for 2 pages.",
        "The input has no HTTP status for 2 pages.",
    ]
    report = import_value(store, tmp_path, [{"body": TEXT, "metadata": METADATA}, {"url": KALE_URL}])
    assert report.omissions.messages == [
        "The input has no text for 1 page.",
        "Skipped 1 result with a URL but no content.",
    ]


@pytest.mark.parametrize(
    "value",
    [
        [DOCUMENT, {"url": KALE_URL, "html": "", "success": False, "error_message": "Timeout"}],
        [DOCUMENT, {"success": False, "type": "crawl.page", "data": [{"metadata": {"sourceURL": KALE_URL}}]}],
        {"result": {"records": [DOCUMENT, {"url": KALE_URL, "status": "errored"}]}},
    ],
    ids=["crawl4ai", "webhook", "cloudflare"],
)
def test_import_records_failed_url_as_failure(store, tmp_path, value):
    report = import_value(store, tmp_path, value)
    assert read_imported_pages(store, report) == [PAGE]
    assert store.crawls.get_by_id(report.crawl_id).failure_count == 1


@pytest.mark.parametrize(("finished_count", "expected_missing_count"), [(2, 0), (3, 1)])
def test_import_reconciles_cloudflare_result_by_finished_count(
    store, tmp_path, finished_count, expected_missing_count
):
    records = [
        {"url": URL, "status": "completed", "markdown": TEXT, "metadata": {"status": 200, "title": "Beans"}},
        {"url": KALE_URL, "status": "errored"},
        {"url": f"{URL}/2", "status": "skipped"},
    ]
    result = {"id": "j", "status": "completed", "finished": finished_count, "records": records}
    report = import_value(store, tmp_path, {"success": True, "result": result})
    assert read_imported_pages(store, report) == [PAGE]
    assert report.missing_count == expected_missing_count
    assert report.reconciled == (expected_missing_count == 0)


@pytest.mark.parametrize(
    ("file_name", "expected_message", "is_url_list"),
    [
        ("firecrawl_cli_job.json", "crawlmon attach SOURCE 00000000-0000-4000-8000-000000000001", False),
        ("firecrawl_map.json", "2 URLs without content.*--urls", True),
        ("search_console_pages.csv", "--urls", True),
        ("sitemap.xml", "--urls", True),
    ],
)
def test_import_names_command_for_file_without_pages(store, file_name, expected_message, is_url_list):
    with pytest.raises(CrawlmonError, match=expected_message):
        import_file(store, INPUT_DIRECTORY / file_name)
    assert is_possible_url_list(INPUT_DIRECTORY / file_name) == is_url_list


@pytest.mark.parametrize(
    ("format_name", "output_name"),
    [
        *((name, "pages.jsonl") for name in ("jsonl", "langchain", "llamaindex")),
        *((name, f"pages.{name}") for name in ("csv", "xlsx", "parquet", "sqlite")),
        ("markdown", "pages"),
        ("markdown", "pages.zip"),
    ],
)
def test_export_round_trips_through_import(store, tmp_path, format_name, output_name):
    documents = [
        build_document(URL, '- "Bohnen", é\r\n\n---\n', "=A: b", description="About"),
        build_document(KALE_URL, "Gone", "no", 404),
    ]
    documents[0]["metadata"]["url"] = f"{URL}/final"
    export_to_path(store, add_pages(store, "job", documents), tmp_path / output_name, format_name)
    report = import_file(store, tmp_path / output_name)
    assert sorted(read_imported_pages(store, report)) == [
        (URL, "=A: b", 200, documents[0]["markdown"]),
        (KALE_URL, "no", 404, "Gone"),
    ]
    [row] = (row for row in store.pages.iter_pages(report.crawl_id, 2) if row.url == URL)
    assert row.final_url == f"{URL}/final"
    assert store.pages.read_document(row).metadata["description"] == "About"
    assert report.omissions.messages == []


def test_import_reports_truncated_spreadsheet_cells(store, tmp_path):
    crawl = add_pages(store, "job", [build_document(URL, "a" * 40_000)])
    export_to_path(store, crawl, tmp_path / "pages.csv", "csv")
    assert import_file(store, tmp_path / "pages.csv").omissions.truncated_count == 1


def test_import_reads_markdown_directory_without_inventing_urls(store, tmp_path):
    directory = tmp_path / "notes"
    (directory / "sub").mkdir(parents=True)
    (directory / "a.md").write_text(f"---\ntitle: Beans: a guide\nsource: {URL}\n---\n\nText")
    (directory / "sub" / "garden.example.md").write_text("# Kale\n", newline="")
    (directory / "logo.png").write_bytes(b"\x89PNG")
    report = import_file(store, directory)
    assert read_imported_pages(store, report) == [
        (URL, "Beans: a guide", None, "Text"),
        ("", "Kale", None, "# Kale\n"),
    ]
    assert (report.omissions.no_url_count, report.omissions.skipped_file_count) == (1, 1)


def test_import_reads_apify_dataset_saved_as_csv(store, tmp_path):
    (tmp_path / "dataset.csv").write_text(
        f'crawl/httpStatusCode;markdown;metadata/title;url\r200.0;"{TEXT}";Beans;{URL}\r  \r', newline=""
    )
    assert read_imported_pages(store, import_file(store, tmp_path / "dataset.csv")) == [PAGE]
