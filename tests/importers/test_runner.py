import json

import pytest
from firecrawl.v2.types import CrawlJob, Document
from firecrawl.v2.utils.normalize import normalize_document_input

from crawlmon.importers import import_file
from crawlmon.model import CrawlmonError, JobStatus, PageOrigin
from crawlmon.utils.progress import ignore_progress
from tests.support.crawls import add_pages, build_document, read_imported_pages
from tests.support.exports import EDGE_CASE_DOCUMENTS, SAMPLE_TEXT, SITE_URL, build_documents, export_to_path

DOCUMENTS = [
    build_document(
        f"{SITE_URL}/é", "Café 🎉", "Één", scrapeId="a", robots=["index", "follow"], ogTitle="One"
    ),
    build_document(f"{SITE_URL}/b", "Two", "Two", 404, scrapeId="b") | {"rawHtml": "<p>Two</p>"},
]


def build_response(documents, **fields):
    return {"success": True, "status": "completed", "completed": len(documents), "data": documents} | fields


def build_sdk_dump():
    documents = [Document(**normalize_document_input(document)) for document in DOCUMENTS]
    return CrawlJob(status="completed", completed=2, total=2, data=documents).model_dump_json(indent=2)


def encode_json_lines(values, line_ending="\n"):
    return "".join(json.dumps(value) + line_ending for value in values)


@pytest.fixture
def import_content(store, tmp_path):
    def import_content(content, on_progress=ignore_progress):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        if isinstance(content, str):
            content = content.encode()
        (tmp_path / "saved.json").write_bytes(content)
        return import_file(store, tmp_path / "saved.json", on_progress)

    return import_content


DUMP_BUILDERS = {
    "response": lambda: build_response(DOCUMENTS),
    "sdk": build_sdk_dump,
    "wrapped": lambda: {"success": True, "data": build_response(DOCUMENTS)},
    "response_list": lambda: [
        build_response(DOCUMENTS[:1], completed=2),
        build_response(DOCUMENTS[1:], completed=2),
    ],
    "list": lambda: DOCUMENTS,
    "reversed": lambda: DOCUMENTS[::-1],
    "json_lines": lambda: encode_json_lines(DOCUMENTS),
    "blank_lines": lambda: "\ufeff\r\n" + encode_json_lines(DOCUMENTS, " \r\n\r\n"),
    "scrape_responses": lambda: encode_json_lines(
        {"success": True, "data": document} for document in DOCUMENTS
    ),
    "indented": lambda: json.dumps(
        build_response(DOCUMENTS), indent="\t", sort_keys=True, ensure_ascii=False
    ),
    "utf-16": lambda: json.dumps(build_response(DOCUMENTS), ensure_ascii=False).encode("utf-16"),
}


@pytest.mark.parametrize("build_dump", DUMP_BUILDERS.values(), ids=DUMP_BUILDERS)
def test_import_yields_same_crawl_for_every_serialization(store, import_content, build_dump):
    first_report = import_content(build_dump())
    assert sorted(read_imported_pages(store, first_report)) == [
        (f"{SITE_URL}/b", "Two", 404, "Two"),
        (f"{SITE_URL}/é", "Één", 200, "Café 🎉"),
    ]
    documents = [store.pages.read_document(row) for row in store.pages.iter_pages(first_report.crawl_id, 2)]
    assert {document.html for document in documents} == {None, "<p>Two</p>"}
    second_report = import_content(build_response(DOCUMENTS))
    assert second_report.job_id == first_report.job_id
    assert second_report.added_count == 0
    assert second_report.reconciled
    [crawl] = store.crawls.list_all()
    assert crawl.source == "imported"
    assert crawl.page_counts_by_origin == {PageOrigin.IMPORTED: 2}


def test_import_assigns_distinct_job_ids_to_distinct_content(import_content):
    page = build_document(SITE_URL)
    dumps = [
        [page],
        [page, page],
        [page | {"json": {"a": 1}}],
        [page | {"json": {"a": 2}}],
        [build_document(SITE_URL, a=1)],
    ]
    assert len({import_content(dump).job_id for dump in dumps}) == len(dumps)


@pytest.mark.parametrize(
    ("dump", "status", "reconciled", "missing_count"),
    [
        (build_response(DOCUMENTS), JobStatus.COMPLETED, True, 0),
        (
            build_response(DOCUMENTS, completed=5, next="https://example.com/more"),
            JobStatus.COMPLETED,
            False,
            3,
        ),
        (build_response(DOCUMENTS, completed=1), JobStatus.COMPLETED, False, 0),
        (build_response(DOCUMENTS, status="cancelled"), JobStatus.CANCELLED, False, 0),
        (DOCUMENTS, JobStatus.COMPLETED, False, None),
        (DOCUMENTS[0], JobStatus.COMPLETED, False, None),
    ],
)
def test_import_reconciles_only_completed_dump_with_all_pages(
    store, import_content, dump, status, reconciled, missing_count
):
    crawl = store.crawls.get_by_id(import_content(dump).crawl_id)
    assert crawl.status == status
    assert crawl.reconciled == reconciled
    assert crawl.missing_count == missing_count


def test_import_warns_if_dump_is_from_running_crawl(import_content):
    report = import_content(build_response(DOCUMENTS, status="scraping"))
    assert not report.reconciled
    assert "saved before its crawl had ended" in report.warning


def test_import_preserves_crawl_timestamps(store, import_content):
    report = import_content(
        build_response(DOCUMENTS, createdAt="2026-01-01T00:00:00Z", completedAt="2026-01-01T00:01:00Z")
    )
    crawl = store.crawls.get_by_id(report.crawl_id)
    assert crawl.started_at == 1767225600
    assert crawl.ended_at == 1767225660


def test_import_keeps_repeated_url_and_skips_repeated_scrape_id(store, import_content):
    report = import_content(
        [
            build_document(SITE_URL, "a"),
            build_document(SITE_URL, "a"),
            build_document(SITE_URL, "b"),
            *DOCUMENTS,
            DOCUMENTS[0],
        ]
    )
    assert [page[-1] for page in read_imported_pages(store, report)] == ["a", "a", "b", "Café 🎉", "Two"]
    assert report.duplicate_count == 1


def test_import_accepts_nan_and_lone_surrogates(store, import_content):
    report = import_content(
        [build_document(SITE_URL, "a", score=float("nan")), build_document(SITE_URL, "b\ud83d", "c\ud83d")]
    )
    assert [page[-1] for page in read_imported_pages(store, report)] == ["a", "b\ufffd"]


def test_raw_export_round_trips_through_import(store, import_content, tmp_path):
    crawl = add_pages(store, "job", EDGE_CASE_DOCUMENTS)
    export_to_path(store, crawl, tmp_path / "raw.jsonl", "raw")
    report = import_content((tmp_path / "raw.jsonl").read_bytes())
    assert [
        json.loads(store.pages.read_json(row)) for row in store.pages.iter_pages(report.crawl_id, 99)
    ] == EDGE_CASE_DOCUMENTS


def test_import_preserves_urls_of_other_providers(store, import_content):
    documents = [
        {"url": f"{SITE_URL}/a", "title": "A", "markdown": "a"},
        {"markdown": "b", "metadata": {"sourceUrl": f"{SITE_URL}/b", "title": "B", "statusCode": 200}},
        {"id": 7, "url": f"{SITE_URL}/c", "status": 404, "markdown": "c", "metadata": {"title": "C"}},
        {"path": "d.png", "base64": "AA==", "sha256": "00"},
    ]
    assert read_imported_pages(store, import_content(encode_json_lines(documents))) == [
        (f"{SITE_URL}/a", "A", None, "a"),
        (f"{SITE_URL}/b", "B", 200, "b"),
        (f"{SITE_URL}/c", "C", 404, "c"),
        ("d.png", "", None, None),
    ]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "no pages"),
        ({"success": False, "error": "Job expired"}, "Job expired"),
        (json.dumps(build_response(DOCUMENTS))[:-30], "may be truncated"),
        (encode_json_lines(DOCUMENTS) + "{'markdown': 'a'}", r"double quotes \(line 3\)"),
        ("<html>", "It is not JSON"),
        (build_response([*DOCUMENTS, {"price": 1}]), "not a known kind of document. Its keys: price"),
        ([SITE_URL], "1 URL without content.*--urls"),
        ({"markdown": {"0": "a"}, "metadata": {"0": {}}}, "No document has a URL or text"),
        ([DOCUMENTS[0], {"success": True, "text": "a"}], "Its keys: success, text"),
        ([DOCUMENTS[0], 1], "scalar value"),
        ([DOCUMENTS[0], {"url": SITE_URL, "status": "ok", "body": "a"}], "Its keys: url, status, body"),
        ([{"markdown": "a", "metadata": 1}], "cannot be parsed"),
        ('{"markdown": "é"}'.encode("cp1252"), "UTF-8"),
        ("[" * 100_000, "nested"),
        ('{"markdown": "", "json": ' + "[" * 1_000_000, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_import_rejects_invalid_file_and_adds_no_crawl(store, import_content, content, expected_message):
    with pytest.raises(CrawlmonError, match=expected_message):
        import_content(content)
    assert store.crawls.list_all() == []


def test_cancelled_import_removes_crawl_and_can_be_retried(store, import_content):
    def cancel_after_first_batch(*_):
        if store.crawls.list_all():
            raise KeyboardInterrupt

    dump = build_response(build_documents(1500, SAMPLE_TEXT))
    with pytest.raises(KeyboardInterrupt):
        import_content(dump, cancel_after_first_batch)
    assert store.crawls.list_all() == []
    report = import_content(dump)
    assert report.added_count == 1500
    assert report.reconciled


def test_import_of_pages_without_urls_has_health_warning(app, tmp_path):
    page = {"markdown": "The manual covers beans.", "metadata": {"statusCode": 200}}
    (tmp_path / "crawl.json").write_text(json.dumps({"status": "completed", "completed": 1, "data": [page]}))
    app.run_command(f"import {tmp_path / 'crawl.json'}")
    (row,) = app.run_json_command("crawls")
    assert (row["reconciled"], row["health"]) == (True, "warning")


def test_import_reads_column_names_with_spaces(store, tmp_path):
    (tmp_path / "pages.csv").write_text("URL,Content,Status Code\nhttps://example.com/a,Gone,404\n")
    report = import_file(store, tmp_path / "pages.csv")
    (page,) = store.pages.iter_pages(report.crawl_id, 1)
    assert (page.url, page.status_code) == ("https://example.com/a", 404)
