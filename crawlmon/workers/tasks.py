"""The tasks that a worker process can run, and their registry."""

import os
import time
from pathlib import Path
from typing import Any, ClassVar, override

import msgspec
from msgspec import Raw, Struct

from crawlmon.analysis import Comparison, compare_crawls
from crawlmon.export import ExportReport, ExportRequest, export_crawl, remove_staged_output
from crawlmon.export.audit import AuditReport, save_audit_report
from crawlmon.importers import ImportReport, import_file
from crawlmon.ipc.engine_lock import lower_priority_if_engine_running
from crawlmon.model import Secrets
from crawlmon.model.action import Action, DeliveryResult, VectorTarget
from crawlmon.model.audit import AuditSummary
from crawlmon.model.link_check import LinkCheckReport
from crawlmon.services.action_delivery import deliver_snapshot
from crawlmon.services.audit import run_audit
from crawlmon.services.context import create_context
from crawlmon.services.links import update_crawl_links
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.system.atomic_output import remove_staged_files
from crawlmon.utils.progress import ProgressCallback


class WorkerTask[R](Struct):
    """The JSON-serializable arguments of a task that returns R. Decorate subclasses with `register_task`."""

    result_type: ClassVar[type[R]]

    def execute_task(self, store: Store, on_progress: ProgressCallback) -> R:
        """Run in the worker process. Cancellation raises KeyboardInterrupt here."""
        raise NotImplementedError

    def remove_partial_output(self) -> None:
        """Run in the parent process if the worker exits without sending a result or an error."""


_TASK_TYPES: dict[str, type[WorkerTask[Any]]] = {}


def register_task[T: WorkerTask[Any]](task_type: type[T]) -> type[T]:
    """Register `task_type` for `decode_task`. The worker process must import the module that defines it."""
    _TASK_TYPES[task_type.__name__] = task_type
    return task_type


def encode_task(task: WorkerTask[Any]) -> bytes:
    type_name = type(task).__name__
    if type_name not in _TASK_TYPES:
        raise TypeError(f"Task type {type_name} is not registered. Decorate it with @register_task.")
    return msgspec.json.encode((type_name, task))


def decode_task(encoded_task: bytes) -> WorkerTask[Any]:
    type_name, arguments = msgspec.json.decode(encoded_task, type=tuple[str, Raw])
    task: WorkerTask[Any] = msgspec.json.decode(arguments, type=_TASK_TYPES[type_name])
    return task


@register_task
class ExportTask(WorkerTask[ExportReport]):
    result_type = ExportReport

    request: ExportRequest

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> ExportReport:
        lower_priority_if_engine_running(store.data_directory)
        return export_crawl(store, self.request, on_progress)

    @override
    def remove_partial_output(self) -> None:
        remove_staged_output(self.request)


@register_task
class ImportTask(WorkerTask[ImportReport]):
    result_type = ImportReport

    path: bytes  # From `os.fsencode`, because a file name may not be valid Unicode.

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> ImportReport:
        return import_file(store, Path(os.fsdecode(self.path)), on_progress)


@register_task
class CompareTask(WorkerTask[Comparison]):
    result_type = Comparison

    old_crawl_id: int
    new_crawl_id: int

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> Comparison:
        lower_priority_if_engine_running(store.data_directory)
        old_crawl = store.crawls.require_by_id(self.old_crawl_id)
        new_crawl = store.crawls.require_by_id(self.new_crawl_id)
        return compare_crawls(store, old_crawl, new_crawl, on_progress)


@register_task
class AuditTask(WorkerTask[AuditSummary]):
    result_type = AuditSummary

    crawl_id: int

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> AuditSummary:
        lower_priority_if_engine_running(store.data_directory)
        with PageIndex(store) as index:
            return run_audit(index, self.crawl_id, on_progress)


@register_task
class LinkCheckTask(WorkerTask[LinkCheckReport]):
    result_type = LinkCheckReport

    crawl_id: int
    include_external: bool
    session_secrets: dict[str, Secrets]

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> LinkCheckReport:
        from crawlmon.services.link_check import check_links  # Slow to import.

        context = create_context(store)
        context.secret_store.session_secrets = self.session_secrets
        with PageIndex(store) as index:
            return check_links(
                context, index, self.crawl_id, include_external=self.include_external, on_progress=on_progress
            )


@register_task
class AuditReportTask(WorkerTask[None]):
    result_type = type(None)

    crawl_id: int
    path: bytes  # From `os.fsencode`. Its extension selects the format.

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> None:
        lower_priority_if_engine_running(store.data_directory)
        with PageIndex(store) as index:
            report = AuditReport(
                index=index, summary=run_audit(index, self.crawl_id), on_progress=on_progress
            )
            save_audit_report(report, Path(os.fsdecode(self.path)))

    @override
    def remove_partial_output(self) -> None:
        remove_staged_files(Path(os.fsdecode(self.path)))


@register_task
class LinkUpdateTask(WorkerTask[None]):
    result_type = type(None)

    crawl_ids: list[int]

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> None:
        lower_priority_if_engine_running(store.data_directory)
        with PageIndex(store) as index:
            update_crawl_links(index, self.crawl_ids, on_progress)


@register_task
class ProcessRunTask(WorkerTask[list[str]]):
    result_type = list[str]

    site_id: int

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> list[str]:
        from crawlmon.services.site_snapshot import process_run  # Slow to import.

        return process_run(store, self.site_id)


@register_task
class ActionTask(WorkerTask[DeliveryResult]):
    result_type = DeliveryResult

    action: Action

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> DeliveryResult:
        lower_priority_if_engine_running(store.data_directory)
        return deliver_snapshot(store, self.action)


@register_task
class SyncEstimateTask(WorkerTask[str]):
    result_type = str

    site_id: int
    target: VectorTarget

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> str:
        from crawlmon.services.action_vector_sync import describe_first_sync

        return describe_first_sync(store, self.site_id, self.target)


@register_task
class AlertDeliveryTask(WorkerTask[None]):
    result_type = type(None)

    session_secrets: dict[str, Secrets]

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> None:
        from crawlmon.services.alerts.delivery import deliver_alerts

        context = create_context(store)
        context.secret_store.session_secrets = self.session_secrets
        deliver_alerts(context)


@register_task
class ChangeSummaryTask(WorkerTask[None]):
    result_type = type(None)

    include_diffs: bool

    @override
    def execute_task(self, store: Store, on_progress: ProgressCallback) -> None:
        from crawlmon.services.alerts.broken_links import queue_broken_link_alerts
        from crawlmon.services.alerts.change_summary import queue_change_summaries

        queue_change_summaries(store, time.time(), include_diffs=self.include_diffs)
        queue_broken_link_alerts(store, time.time())
