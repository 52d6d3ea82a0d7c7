import csv
import json

import pytest

from tests.support.commands import run_command
from tests.support.crawls import add_reconciled_crawl, build_document

SITE_URL = "https://e.test"


@pytest.fixture(autouse=True)
def crawls(store):
    old_documents = [
        build_document(f"{SITE_URL}/{name}", "Old pear") for name in ("same", "changed", "absent")
    ]
    new_documents = [
        build_document(f"{SITE_URL}/same", "Old pear"),
        build_document(f"{SITE_URL}/changed", "New \x1b[2J plum", "=1+1 \x1b[2J"),
        build_document(f"{SITE_URL}/added"),
    ]
    add_reconciled_crawl(store, "old", old_documents)
    add_reconciled_crawl(store, "new", new_documents)


def test_search_prints_json_without_engine():
    assert len(json.loads(run_command("search pear --json").stdout)) == 2
    assert json.loads(run_command("search old pear --crawl new --json").stdout) == [
        {
            "source": "main",
            "job_id": "new",
            "url": f"{SITE_URL}/same",
            "title": "",
            "snippet": "Old pear",
            "marks": [[0, 3], [4, 8]],
        }
    ]
    assert "1 of 2 pages" in run_command("search pear --limit 1").stderr
    assert run_command("search '\"'").stderr == "No page matches.\n"


@pytest.mark.parametrize(
    "command_line", ["search plum", "compare new", f"compare new --diff {SITE_URL}/changed"]
)
def test_output_strips_escape_sequences_from_page_content(command_line):
    output = run_command(command_line, color=True).stdout
    assert " [2J" in output
    assert "\x1b[2J" not in output


def test_compare_defaults_to_previous_crawl_and_prints_removal_caveat():
    report = json.loads(run_command("compare new --json").stdout)
    assert report == json.loads(run_command("compare old new --json").stdout)
    assert report["added"] == [f"{SITE_URL}/added"]
    assert report["removed"] == []
    assert report["changed"] == [f"{SITE_URL}/changed"]
    assert report["not_seen"] == [f"{SITE_URL}/absent"]
    assert report["same"] == 1
    assert "not known to have the same scope" in run_command("compare new").stdout
    assert "no earlier crawl" in run_command("compare old").stderr


def test_compare_csv_escapes_formulas_and_requires_force_to_overwrite(tmp_path):
    path = tmp_path / "changes.csv"
    path.write_text("Existing content")
    assert "--force" in run_command(f"compare new --csv {path}").stderr
    assert path.read_text() == "Existing content"
    assert run_command(f"compare new --csv {path} --force").exit_code == 0
    rows = {row["change"]: row for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())}
    assert rows.keys() == {"added", "changed", "not_seen"}
    assert rows["changed"]["new_title"].startswith("'=1+1")


def test_compare_diff_prints_unified_diff_of_page():
    assert "\n-Old pear\n+New" in run_command(f"compare new --diff ' {SITE_URL}/changed '").stdout
    assert (
        "(page not present)\n@@ -1,1 +0,0 @@" in run_command(f"compare new --diff {SITE_URL}/absent").stdout
    )
    assert "Neither crawl" in run_command("compare new --diff /nowhere").stderr
