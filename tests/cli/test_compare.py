import csv
import json

import pytest

from tests.support.commands import run_command
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.exports import SITE_URL, read_jsonl


@pytest.fixture(autouse=True)
def crawls(store):
    def build_documents(docs_path, day, price, faq_status):
        return [
            build_document(f"{SITE_URL}{docs_path}", f"It costs {price} euros."),
            build_document(f"{SITE_URL}/news", f"No news. Updated 2026-01-0{day}"),
            build_document(f"{SITE_URL}/faq", f"Response {faq_status}.", status=faq_status),
        ]

    add_reconciled_crawl(store, "first-crawl", build_documents("/docs", 1, 10, 200))
    add_reconciled_crawl(store, "second-crawl", build_documents("/docs/", 2, 99, 429))


def test_compare_json_lists_suspect_and_minor_pages_and_sizes():
    report = json.loads(run_command("compare sec --json").stdout)
    assert report["changed"] == [f"{SITE_URL}/docs/", f"{SITE_URL}/news"]
    assert report["minor"] == [f"{SITE_URL}/news"]
    assert report["suspect"] == [f"{SITE_URL}/faq"]
    assert report["sizes"][f"{SITE_URL}/docs/"] == {"words_added": 1, "words_removed": 1}
    assert report["added"] == report["removed"] == report["not_seen"] == []


def test_compare_counts_minor_changes_apart(tmp_path):
    assert "1 changed, 1 minor change, 1 suspect; 0 unchanged" in run_command("compare sec").stdout
    run_command(f"compare sec --csv {tmp_path / 'changes.csv'}")
    rows = csv.DictReader((tmp_path / "changes.csv").read_text("utf-8-sig").splitlines())
    assert [(row["change"], row["minor"], row["old_url"]) for row in rows] == [
        ("changed", "0", f"{SITE_URL}/docs"),
        ("changed", "1", ""),
        ("suspect", "0", ""),
    ]


@pytest.mark.parametrize("path", ["/docs", "/docs/"])
def test_compare_diff_accepts_url_of_either_crawl(path):
    output = run_command(f"compare sec --diff {SITE_URL}{path}").stdout
    assert "-It costs 10 euros.\n+It costs 99 euros." in output


@pytest.mark.parametrize(("option", "expected_count"), [("", 2), ("--include-suspect", 3)])
def test_export_since_previous_withholds_suspect_page_by_default(tmp_path, option, expected_count):
    path = tmp_path / "changes.jsonl"
    report = json.loads(run_command(f"export sec --since previous --output {path} --json {option}").stdout)
    assert len(read_jsonl(path)) == expected_count
    assert report["left_out"].get("suspect", 0) == 3 - expected_count
    assert report["removed"] == report["obsolete"] == 1


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [("first --since previous", "no earlier crawl"), ("sec --include-suspect", "requires --since")],
)
def test_export_rejects_missing_baseline(arguments, expected_error):
    assert expected_error in run_command(f"export {arguments} --estimate").stderr
