import asyncio
import json

import pytest

from crawlmon.export import ExportRequest, OutputExistsError, PageSelection
from crawlmon.model import CrawlmonError
from crawlmon.store.pages import build_page_id
from crawlmon.system import processes
from crawlmon.workers import runner
from crawlmon.workers.tasks import WorkerTask
from tests.support.crawls import add_pages
from tests.support.exports import build_documents, read_jsonl, snapshot_directory


@pytest.fixture
def worker_processes(monkeypatch):
    spawned_processes = []
    spawn_process = processes.spawn_process

    def spawn_and_record(*arguments, **options):
        spawned_processes.append(spawn_process(*arguments, **options))
        return spawned_processes[-1]

    monkeypatch.setattr(processes, "spawn_process", spawn_and_record)
    return spawned_processes


@pytest.fixture
def slow_export_request(store, tmp_path):
    (tmp_path / "out").mkdir()
    crawl = add_pages(store, "job", build_documents(6000))
    return ExportRequest(crawl_id=crawl.id, format_name="xlsx", output=str(tmp_path / "out/a.xlsx"))


def test_run_export_returns_report_and_preserves_error_type(store, data_directory, tmp_path):
    crawl = add_pages(store, "job", build_documents(3))
    # The encoded `page_ids` exceed the pipe buffer size.
    selection = PageSelection(
        page_ids=tuple(build_page_id(crawl.id, page_index) for page_index in range(1, 50_000))
    )
    request = ExportRequest(
        crawl_id=crawl.id, format_name="jsonl", output=str(tmp_path / "a"), selection=selection
    )
    progress_updates = []
    report = asyncio.run(
        runner.run_export(data_directory, request, lambda *update: progress_updates.append(update))
    )
    assert report.written_count == len(read_jsonl(tmp_path / "a")) == 2
    assert progress_updates[0] == (0, 2)
    with pytest.raises(OutputExistsError):
        asyncio.run(runner.run_export(data_directory, request))


def test_run_import_and_run_compare_return_results(store, data_directory, tmp_path):
    old_crawl = add_pages(store, "old", build_documents(2))
    (tmp_path / "saved.json").write_text(json.dumps(build_documents(3)))
    import_report = asyncio.run(runner.run_import(data_directory, tmp_path / "saved.json"))
    comparison = asyncio.run(runner.run_comparison(data_directory, old_crawl.id, import_report.crawl_id))
    assert import_report.added_count == 3
    assert comparison.unchanged_count == 2
    assert len(comparison.added) == 1


@pytest.mark.parametrize("cancel_after_progress", [False, True])
def test_cancellation_stops_worker_and_removes_partial_output(
    data_directory, slow_export_request, tmp_path, worker_processes, cancel_after_progress
):
    async def run_and_cancel():
        task = asyncio.current_task()
        if not cancel_after_progress:
            asyncio.get_running_loop().call_soon(task.cancel)
        await runner.run_export(data_directory, slow_export_request, lambda *_: task.cancel())

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run_and_cancel())
    assert [process.returncode for process in worker_processes] == [0]
    assert snapshot_directory(tmp_path / "out") == {}


def test_killed_worker_raises_error_and_partial_output_is_removed(
    data_directory, slow_export_request, tmp_path, worker_processes
):
    with pytest.raises(CrawlmonError, match="exited without a result"):
        asyncio.run(
            runner.run_export(data_directory, slow_export_request, lambda *_: worker_processes[0].kill())
        )
    assert snapshot_directory(tmp_path / "out") == {}


def test_unregistered_task_is_rejected_before_worker_starts(data_directory, worker_processes):
    class UnregisteredTask(WorkerTask[int]):
        result_type = int

    with pytest.raises(TypeError, match="UnregisteredTask is not registered"):
        asyncio.run(runner.run_in_subprocess(data_directory, UnregisteredTask()))
    assert worker_processes == []
