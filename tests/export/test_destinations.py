"""Output validation and atomic replacement: a failed export preserves the existing output."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawlmon.export import ExportRequest, OutputExistsError, export_crawl
from crawlmon.model import CrawlmonError
from crawlmon.system import atomic_output
from tests.support.crawls import add_pages
from tests.support.exports import build_documents, export_to_path, read_jsonl, snapshot_directory

FORMATS_AND_OUTPUTS = [
    ("jsonl", "a"),
    ("markdown", "a"),
    ("markdown", "a.zip"),
    ("xlsx", "a"),
    ("parquet", "a"),
    ("sqlite", "a"),
]

BLOCKING_EXPORT_SCRIPT = """
import sys
from crawlmon.export import ExportRequest, export_crawl
from crawlmon.system.data_directory import DataDirectory
from crawlmon.store import Store

def block_at_completion(completed, total):
    if completed == total:
        print(flush=True)
        sys.stdin.read()

crawl_id, format_name, output = sys.argv[1:]
request = ExportRequest(crawl_id=int(crawl_id), format_name=format_name, output=output, overwrite=True)
export_crawl(Store(DataDirectory.from_environment()), request, block_at_completion)
"""


@pytest.fixture
def small_crawl(store):
    return add_pages(store, "small", build_documents(2))


@pytest.fixture
def large_crawl(store):
    return add_pages(store, "large", build_documents(600))


@pytest.mark.parametrize(("format_name", "output"), FORMATS_AND_OUTPUTS)
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_export_preserves_existing_output_on_failure(
    store, small_crawl, large_crawl, output_directory, format_name, output, error
):
    def raise_at_completion(completed, total):
        if completed == total:
            raise error

    export_to_path(store, small_crawl, output_directory / output, format_name)
    original_snapshot = snapshot_directory(output_directory)
    request = ExportRequest(
        crawl_id=large_crawl.id,
        format_name=format_name,
        output=str(output_directory / output),
        overwrite=True,
    )
    with pytest.raises((KeyboardInterrupt, CrawlmonError), match=r"^$|cannot be written: No space left"):
        export_crawl(store, request, raise_at_completion)
    assert snapshot_directory(output_directory) == original_snapshot


@pytest.mark.parametrize("format_name", ["jsonl", "markdown"])
def test_export_preserves_output_when_killed_and_next_export_removes_staging(
    store, small_crawl, large_crawl, output_directory, format_name
):
    export_to_path(store, small_crawl, output_directory / "a", format_name)
    original_snapshot = snapshot_directory(output_directory)
    command = [
        sys.executable,
        "-c",
        BLOCKING_EXPORT_SCRIPT,
        str(large_crawl.id),
        format_name,
        str(output_directory / "a"),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        with pytest.raises(CrawlmonError, match="Another export"):
            export_to_path(store, small_crawl, output_directory / "a", format_name, overwrite=True)
        process.kill()
    assert {
        path: content
        for path, content in snapshot_directory(output_directory).items()
        if path.startswith("a")
    } == original_snapshot
    export_to_path(store, small_crawl, output_directory / "a", format_name, overwrite=True)
    assert snapshot_directory(output_directory) == original_snapshot


@pytest.mark.parametrize(("format_name", "output"), FORMATS_AND_OUTPUTS[:3])
def test_export_rejects_existing_output_without_overwrite(
    store, small_crawl, output_directory, format_name, output
):
    export_to_path(store, small_crawl, output_directory / output, format_name)
    with pytest.raises(OutputExistsError):
        export_to_path(store, small_crawl, output_directory / output, format_name)


@pytest.mark.parametrize("supports_atomic_swap", [True, False])
def test_export_replaces_exported_directory_with_overwrite(
    store, small_crawl, large_crawl, output_directory, monkeypatch, supports_atomic_swap
):
    if not supports_atomic_swap:
        monkeypatch.setattr(atomic_output, "_swap_directories", lambda *_: False)
    export_to_path(store, large_crawl, output_directory / "site", "markdown")
    export_to_path(store, small_crawl, output_directory / "site", "markdown", overwrite=True)
    assert sorted(path.name for path in output_directory.rglob("*.md")) == ["0.md", "1.md"]


def test_staging_directory_restores_output_displaced_by_killed_process(output_directory):
    with atomic_output.create_staging_directory(output_directory / "site") as staging_directory:
        pass
    (staging_directory / "old").mkdir(parents=True)
    (staging_directory / "old/a.md").write_bytes(b"previous export")
    with atomic_output.create_staging_directory(output_directory / "site"):
        pass
    assert snapshot_directory(output_directory) == {"site": None, "site/a.md": b"previous export"}


@pytest.mark.parametrize("has_previous_export", [False, True])
def test_export_rejects_directory_with_unmanaged_files(
    store, small_crawl, output_directory, has_previous_export
):
    if has_previous_export:
        export_to_path(store, small_crawl, output_directory / "site", "markdown")
    (output_directory / "site/example.com").mkdir(parents=True, exist_ok=True)
    (output_directory / "site/example.com/notes.md").write_text("User data")
    original_snapshot = snapshot_directory(output_directory)
    with pytest.raises(CrawlmonError, match=r"such as example\.com/notes\.md"):
        export_to_path(store, small_crawl, output_directory / "site", "markdown", overwrite=True)
    assert snapshot_directory(output_directory) == original_snapshot


def test_export_preserves_file_created_during_export(store, small_crawl, output_directory):
    request = ExportRequest(crawl_id=small_crawl.id, format_name="jsonl", output=str(output_directory / "a"))
    with pytest.raises(OutputExistsError):
        export_crawl(store, request, lambda *_: (output_directory / "a").write_text("User data"))
    assert snapshot_directory(output_directory) == {"a": b"User data"}


def test_export_accepts_empty_directory(store, small_crawl, output_directory):
    export_to_path(store, small_crawl, output_directory, "markdown")
    assert len(list(output_directory.rglob("*.md"))) == 2


def test_export_rejects_invalid_output_path(store, small_crawl, data_directory, output_directory):
    (output_directory / "file").touch()
    for output, format_name, expected_message in [
        (output_directory / "no/a", "jsonl", "does not exist"),
        (output_directory, "jsonl", "is not a file"),
        (output_directory / "file", "markdown", "is a file"),
        (data_directory.store_path, "sqlite", "own store"),
        ("-", "xlsx", "cannot be streamed to standard output"),
        (output_directory / ("x" * 300), "jsonl", "cannot be written"),
    ]:
        with pytest.raises(CrawlmonError, match=expected_message):
            export_to_path(store, small_crawl, output, format_name, overwrite=True)
    assert snapshot_directory(output_directory) == {"file": b""}


@pytest.mark.skipif(sys.platform == "win32", reason="requires symlinks and POSIX file modes")
def test_export_preserves_symlink_and_file_mode(store, small_crawl, output_directory):
    (output_directory / "real").touch(0o600)
    (output_directory / "link").symlink_to("real")
    export_to_path(store, small_crawl, output_directory / "link", overwrite=True)
    assert (output_directory / "link").is_symlink()
    assert len(read_jsonl(output_directory / "real")) == 2
    assert (output_directory / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(sys.platform == "win32", reason="requires named pipes")
def test_export_streams_to_named_pipe(store, small_crawl, output_directory):
    os.mkfifo(output_directory / "pipe")
    with ThreadPoolExecutor() as executor:
        rows_future = executor.submit(read_jsonl, output_directory / "pipe")
        export_to_path(store, small_crawl, output_directory / "pipe")
    assert len(rows_future.result()) == 2
    assert (output_directory / "pipe").is_fifo()


def test_export_rejects_store_path_in_different_case(data_directory, store):
    with pytest.raises(CrawlmonError, match="own store"):
        export_to_path(
            store,
            add_pages(store, "job", build_documents(1)),
            data_directory.path / "STORE.DB",
            overwrite=True,
        )


def test_export_ignores_file_manager_metadata_when_overwriting(store, tmp_path):
    crawl = add_pages(store, "job", build_documents(1))
    directory = tmp_path / "site"
    export_to_path(store, crawl, directory, "markdown")
    for file_name in "desktop.ini", "._example.com":
        (directory / file_name).touch()
    assert export_to_path(store, crawl, directory, "markdown", overwrite=True).written_count == 1
