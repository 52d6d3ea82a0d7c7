import pytest

from crawlmon.export import EXPORTERS, ExportRequest, PageSelection, plan_export
from crawlmon.model import CrawlmonError
from tests.support.crawls import add_pages


@pytest.fixture
def plan_incremental_export(store, output_directory, monkeypatch):
    monkeypatch.chdir(output_directory)
    crawl = add_pages(store, "job", [])
    selection = PageSelection(baseline_crawl_id=crawl.id)
    return lambda **fields: plan_export(
        store, ExportRequest(crawl_id=crawl.id, selection=selection, **fields)
    )


@pytest.mark.parametrize(
    ("format_name", "output", "split_bytes", "is_directory", "removed_name"),
    [
        ("jsonl", "site.v1", None, False, "site.removed.jsonl"),
        ("markdown", "site.v1", None, True, "site.v1.removed.jsonl"),
        ("markdown", "site.ZIP", None, False, "site.removed.jsonl"),
        ("llms-full", "site.v1", None, False, "site.removed.jsonl"),
        ("llms-full", "site.v1", 1000, True, "site.v1.removed.jsonl"),
    ],
)
def test_plan_resolves_exporter_and_paths_without_writing(
    plan_incremental_export, output_directory, format_name, output, split_bytes, is_directory, removed_name
):
    plan = plan_incremental_export(format_name=format_name, output=output, split_bytes=split_bytes)
    assert plan.exporter.info.name == format_name
    assert plan.is_directory == is_directory
    assert plan.paths == [output_directory / removed_name, output_directory / output]
    assert list(output_directory.iterdir()) == []


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"format_name": "doc", "output": "a"}, "Unknown format 'doc'"),
        ({"format_name": "jsonl", "output": " "}, "output path is empty"),
        ({"format_name": "llms-full", "output": "-", "split_bytes": 1000}, "streamed to standard output"),
        ({"format_name": "jsonl", "output": "-"}, "removed pages cannot be streamed"),
        ({"format_name": "jsonl", "output": "a", "removed_output": "-"}, "removed pages cannot be streamed"),
        ({"format_name": "markdown", "output": "a", "removed_output": "a/b"}, "must be outside the output"),
    ],
)
def test_plan_rejects_invalid_request(plan_incremental_export, fields, expected_message):
    with pytest.raises(CrawlmonError, match=expected_message):
        plan_incremental_export(**fields)


@pytest.mark.parametrize("format_name", EXPORTERS)
def test_plan_accepts_split_only_for_splittable_format(plan_incremental_export, format_name):
    if EXPORTERS[format_name].info.is_splittable:
        assert plan_incremental_export(format_name=format_name, output="a", split_bytes=1000).is_directory
    else:
        with pytest.raises(CrawlmonError, match="cannot be split"):
            plan_incremental_export(format_name=format_name, output="a", split_bytes=1000)
