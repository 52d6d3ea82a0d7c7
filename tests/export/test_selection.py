import pytest

from crawlmon.export import ExclusionReason, ExportRequest, PageSelection, estimate_export, export_crawl
from crawlmon.model import CrawlmonError, PageFailure, ProgressUpdate
from crawlmon.pipeline.path_filter import create_prefix_matcher
from crawlmon.services.crawls import delete_crawl
from crawlmon.store import Store
from crawlmon.store.compaction import Compactor
from crawlmon.store.pages import build_page_id
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.exports import (
    SAMPLE_TEXT,
    SITE_URL,
    build_documents,
    export_to_path,
    read_jsonl,
    snapshot_directory,
)

MIXED_DOCUMENTS = [
    build_document(f"{SITE_URL}/docs/a", SAMPLE_TEXT),
    build_document(f"{SITE_URL}/docs/copy", SAMPLE_TEXT),
    build_document(f"{SITE_URL}/docs/loading", "Loading…"),
    build_document(f"{SITE_URL}/docs/gone", f"Not found {SAMPLE_TEXT}", status=404),
    build_document(f"{SITE_URL}/docs-old/b", f"Old {SAMPLE_TEXT}"),
]
FULL_SCOPE_FIELDS = {"scope": "all", "page_limit": 1000}


def read_url_paths(path):
    return [row["url"].removeprefix(SITE_URL) for row in read_jsonl(path)]


def test_default_selection_includes_every_page(store, output_directory):
    report = export_to_path(
        store, add_reconciled_crawl(store, "job", MIXED_DOCUMENTS), output_directory / "a.jsonl"
    )
    assert len(read_url_paths(output_directory / "a.jsonl")) == 5
    assert report.messages == [
        f"Wrote 5 pages to {output_directory / 'a.jsonl'}.",
        "The crawl is reconciled: no page is missing.",
        "Its health is ok: no page is suspect.",
    ]


def test_report_lists_exclusion_reasons_and_missing_pages(store, output_directory):
    crawl = add_pages(
        store,
        "job",
        MIXED_DOCUMENTS,
        updates=[ProgressUpdate(reported_page_count=7), PageFailure(f"{SITE_URL}/x")],
    )
    exclusion_options = {"exclude_errors": True, "exclude_thin": True, "exclude_duplicates": True}
    report = export_to_path(
        store, crawl, output_directory / "a.jsonl", path_prefix="/docs", **exclusion_options
    )
    assert read_url_paths(output_directory / "a.jsonl") == ["/docs/a"]
    assert report.messages[1:] == [
        "Excluded 4 pages: 1 outside the path prefix, 1 with an error status, 1 thin, "
        "1 with duplicate content.",
        "The crawl is still running, so it is not reconciled: 2 pages missing.",
        "Its health is not known yet.",
        "1 URL failed to load; see the Failed URLs export (failures).",
    ]


def test_duplicate_is_exported_if_original_is_excluded(store, output_directory):
    crawl = add_pages(store, "job", MIXED_DOCUMENTS)
    export_to_path(
        store, crawl, output_directory / "a.jsonl", path_prefix="/docs/copy", exclude_duplicates=True
    )
    assert read_url_paths(output_directory / "a.jsonl") == ["/docs/copy"]


def test_pages_without_markdown_are_counted_and_not_deduplicated(store, output_directory):
    crawl = add_pages(store, "job", [build_document(f"{SITE_URL}/{slug}", None) for slug in "ab"])
    report = export_to_path(store, crawl, output_directory / "a.jsonl", exclude_duplicates=True)
    assert report.written_count == 2
    assert report.no_markdown_count == 2


@pytest.mark.parametrize(
    "prefix",
    ["/docs", "docs", " /Docs/ ", "/docs/*", "example.com/docs", "http://EXAMPLE.com/docs/", "/d%6fcs"],
)
def test_prefix_matcher_accepts_equivalent_spellings(prefix):
    matches_prefix = create_prefix_matcher(prefix)
    url_paths = ["/docs/a", "/docs/", "/docs-old/a", "/blog/docs/a", "/?next=/docs", ""]
    assert [path for path in url_paths if matches_prefix(SITE_URL + path)] == ["/docs/a", "/docs/"]


def test_page_id_selection_preserves_record_ids(store, output_directory):
    crawl = add_pages(store, "job", [build_document(f"{SITE_URL}/same", text) for text in "abc"])
    other_crawl = add_pages(store, "other", [build_document(f"{SITE_URL}/same", "d")])
    export_to_path(store, crawl, output_directory / "all.jsonl")
    export_to_path(store, other_crawl, output_directory / "other.jsonl")
    selected_ids = (build_page_id(crawl.id, 2), build_page_id(crawl.id, 2), build_page_id(other_crawl.id, 0))
    report = export_to_path(store, crawl, output_directory / "one.jsonl", page_ids=selected_ids)
    all_rows = read_jsonl(output_directory / "all.jsonl")
    assert read_jsonl(output_directory / "one.jsonl") == all_rows[2:]
    assert read_jsonl(output_directory / "other.jsonl")[0]["id"] == all_rows[0]["id"]
    assert report.excluded_counts == {ExclusionReason.NOT_SELECTED: 2}


def test_export_reads_snapshot_during_concurrent_ingest_and_compression(
    store, data_directory, output_directory
):
    crawl = add_pages(store, "job", build_documents(1500, SAMPLE_TEXT * 6))
    with Store(data_directory) as engine_store:

        def ingest_and_compress(completed, _):
            if completed % 500 == 0:
                add_pages(engine_store, "job", build_documents(1))
                Compactor(engine_store).pack_batch()

        export_crawl(
            store,
            ExportRequest(crawl_id=crawl.id, format_name="jsonl", output=str(output_directory / "a")),
            ingest_and_compress,
        )
    assert [row["markdown"] for row in read_jsonl(output_directory / "a")] == [
        f"{index} {SAMPLE_TEXT * 6}" for index in range(1500)
    ]


def test_export_fails_if_crawl_is_purged_concurrently(store, output_directory):
    crawl = add_pages(store, "job", build_documents(1200))
    request = ExportRequest(crawl_id=crawl.id, format_name="jsonl", output=str(output_directory / "a"))

    def purge_crawl(*_):
        delete_crawl(store, crawl)
        while Compactor(store).purge_batch():
            pass

    with pytest.raises(CrawlmonError, match="deleted"):
        export_crawl(store, request, purge_crawl)
    assert snapshot_directory(output_directory) == {}


@pytest.fixture
def crawl_pair(store):
    def build_site_documents(**texts):
        return [
            build_document(f"{SITE_URL}/{slug}", text, status=200 if text else 404)
            for slug, text in texts.items()
        ]

    old_documents = build_site_documents(
        same="1", edited="2", dropped="3", gone="4", failed="5"
    ) + build_site_documents(dropped="again")
    new_documents = build_site_documents(same="1", edited="two", gone="", fresh="6")
    return (
        add_reconciled_crawl(store, "old", old_documents, **FULL_SCOPE_FIELDS),
        add_reconciled_crawl(
            store, "new", new_documents, failures=[PageFailure(f"{SITE_URL}/failed")], **FULL_SCOPE_FIELDS
        ),
    )


def test_incremental_export_updates_previous_export(store, crawl_pair, output_directory):
    old_crawl, new_crawl = crawl_pair
    export_to_path(store, old_crawl, output_directory / "old.jsonl")
    report = export_to_path(
        store, new_crawl, output_directory / "changes.jsonl", baseline_crawl_id=old_crawl.id
    )
    markdown_by_id = {row["id"]: row["markdown"] for row in read_jsonl(output_directory / "old.jsonl")}
    changes = read_jsonl(output_directory / "changes.jsonl")
    markdown_by_id |= {row["id"]: row["markdown"] for row in changes}
    for row in read_jsonl(output_directory / "changes.removed.jsonl"):
        del markdown_by_id[row["id"]]
    assert sorted(markdown_by_id.values()) == ["1", "5", "6", "two"]
    assert [row["change"] for row in changes] == ["changed", "added"]
    assert report.removed_count == 3
    assert report.not_seen_count == 1
    assert report.excluded_counts == {ExclusionReason.UNCHANGED: 1, ExclusionReason.REMOVED: 1}


def test_incremental_export_lists_no_removed_pages_for_running_crawl(store, crawl_pair, output_directory):
    running_crawl = add_pages(store, "running", [build_document(f"{SITE_URL}/same", "1")])
    report = export_to_path(
        store, running_crawl, output_directory / "changes.jsonl", baseline_crawl_id=crawl_pair[0].id
    )
    assert read_jsonl(output_directory / "changes.removed.jsonl") == []
    assert report.not_seen_count == 4


def test_removed_list_includes_file_names_for_directory_format(store, crawl_pair, output_directory):
    old_crawl, new_crawl = crawl_pair
    export_to_path(store, old_crawl, output_directory / "old", "markdown")
    export_to_path(
        store,
        new_crawl,
        output_directory / "new",
        "markdown",
        baseline_crawl_id=old_crawl.id,
        path_prefix="/dropped",
    )
    file_names = [row["file"] for row in read_jsonl(output_directory / "new.removed.jsonl")]
    assert len(set(file_names)) == 2
    assert all((output_directory / "old" / file_name).is_file() for file_name in file_names)


@pytest.mark.parametrize("format_name", ["jsonl", "csv", "markdown", "raw"])
def test_estimate_matches_export_for_small_crawl(store, output_directory, format_name):
    crawl = add_pages(store, "job", MIXED_DOCUMENTS)
    selection = PageSelection(exclude_duplicates=True)
    request = ExportRequest(
        crawl_id=crawl.id, format_name=format_name, output=str(output_directory / "a"), selection=selection
    )
    estimate = estimate_export(store, request)
    report = export_crawl(store, request)
    assert estimate.item_count == 4
    assert estimate.size_bytes == report.size_bytes
    assert estimate.is_exact
    assert estimate.summary.startswith("4 pages, an estimated")


def test_estimate_extrapolates_sample_for_large_crawl(store, output_directory):
    crawl = add_pages(store, "job", build_documents(4000))
    selection = PageSelection(path_prefix="/p/1*")
    request = ExportRequest(
        crawl_id=crawl.id, format_name="jsonl", output=str(output_directory / "a"), selection=selection
    )
    estimate = estimate_export(store, request)
    report = export_crawl(store, request)
    assert estimate.summary.startswith("About")
    assert estimate.item_count == pytest.approx(1111, rel=0.1)
    assert estimate.size_bytes == pytest.approx(report.size_bytes, rel=0.1)
    assert estimate.token_count == pytest.approx(1111 * len(SAMPLE_TEXT) / 4, rel=0.1)
