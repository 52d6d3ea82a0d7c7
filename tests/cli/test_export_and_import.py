import json
import subprocess

import pytest

from crawlmon.system.processes import build_command_line
from tests.support.commands import run_command
from tests.support.crawls import add_pages
from tests.support.exports import build_documents, read_jsonl


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_import_prints_job_id_that_export_accepts(tmp_path):
    (tmp_path / "saved.json").write_text(json.dumps(build_documents(3)))
    job_id = run_command("import saved.json").output.splitlines()[-1]
    result = run_command(f"export {job_id} --output pages.jsonl --prefix /p/1")
    assert "Excluded 2 pages: 2 outside the path prefix." in result.output
    assert [row["title"] for row in read_jsonl(tmp_path / "pages.jsonl")] == ["Page 1"]


def test_export_requires_force_to_overwrite_without_terminal(store, tmp_path):
    add_pages(store, "job", build_documents(2))
    (tmp_path / "a.csv").write_text("Existing content")
    result = run_command("export job -o a.csv")
    assert result.exit_code == 1
    assert "--force" in result.stderr
    assert (tmp_path / "a.csv").read_text() == "Existing content"
    assert json.loads(run_command("export job -o a.csv --format CSV --force --json").stdout)["written"] == 2


def test_export_to_stdout_prints_messages_to_stderr(store):
    add_pages(store, "job", build_documents(2))
    process = subprocess.run(build_command_line("export", "job", "-o", "-"), capture_output=True, check=True)
    assert [json.loads(line)["title"] for line in process.stdout.splitlines()] == ["Page 0", "Page 1"]
    assert b"Wrote 2 pages to standard output." in process.stderr


def test_export_estimate_writes_no_file(store, tmp_path):
    add_pages(store, "job", build_documents(2))
    assert run_command("export job -o a.csv --estimate").output.startswith("2 pages, an estimated")
    assert not (tmp_path / "a.csv").exists()


@pytest.mark.parametrize(
    ("command_line", "expected_error"),
    [
        ("export job -o a.doc", "Cannot infer the format"),
        ("export job -o a -f doc", "The formats are jsonl"),
        ("export job -o a.csv --split 1MB", "cannot be split"),
        ("export job -o a -f llms-full --split big", "not a size"),
        ("export job -o - --since job", "--removed"),
        ("import nothing.json", "No such file"),
    ],
)
def test_export_and_import_report_invalid_arguments(store, command_line, expected_error):
    add_pages(store, "job", build_documents(1))
    result = run_command(command_line)
    assert result.exit_code
    assert expected_error in result.stderr


def test_export_requires_output_unless_estimating(store):
    add_pages(store, "job", build_documents(2))
    assert run_command("export job --estimate").output.startswith("2 pages, an estimated ")
    assert "--output pages.jsonl" in run_command("export job").output


def test_export_estimate_with_since_counts_only_changed_pages(store):
    add_pages(store, "old", build_documents(3))
    add_pages(store, "new", build_documents(5))
    assert run_command("export new --since old --estimate").output.startswith("About 2 pages, an estimated ")


def test_export_of_several_crawls_writes_one_output_each(store, tmp_path):
    for job_id, page_count in (("a", 1), ("b", 2)):
        add_pages(store, job_id, build_documents(page_count))
    assert "pages.jsonl is not a directory" in run_command("export a b -o pages.jsonl").stderr
    assert "take one JOB_ID" in run_command("export a b -o . --since previous").stderr
    reports = json.loads(run_command("export a b a -o . --json").stdout)
    assert [len(read_jsonl(tmp_path / report["output"])) for report in reports] == [1, 2]
    assert "already has the output of 2 crawls. Add --force" in run_command("export a b -o .").stderr
    assert run_command("export a b -o . --force").output.count("Wrote") == 2


def test_delete_of_several_crawls_resolves_all_references_first(store):
    for job_id in ("a", "b", "c"):
        add_pages(store, job_id, build_documents(2))
    assert run_command("delete a absent --yes").exit_code == 1
    assert "Deleted 2 crawls and their 4 pages." in run_command("delete a b --yes").output
    assert [crawl.job_id for crawl in store.crawls.list_all()] == ["c"]
