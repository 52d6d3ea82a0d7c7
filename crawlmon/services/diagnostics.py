"""Diagnostic checks of the store, keyring, receiver port, webhook endpoint and sources."""

import shutil
import time
from collections.abc import AsyncIterator, Iterator
from enum import StrEnum
from functools import partial

from msgspec import Struct

from crawlmon.ipc.engine_lock import is_engine_running, read_storage_error
from crawlmon.model import (
    CrawlmonError,
    EngineStatus,
    IngressMode,
    PageOrigin,
    Reachability,
    Settings,
    Source,
)
from crawlmon.net.ports import BindError, bind_socket
from crawlmon.services import ingress
from crawlmon.services.context import AppContext
from crawlmon.services.sources import check_source, read_secrets
from crawlmon.store import Store
from crawlmon.store.integrity import IntegrityReport, check_integrity
from crawlmon.store.opening import list_migration_backups
from crawlmon.store.pages import get_page_index
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import format_size, pluralize

_LOW_DISK_SPACE_BYTES = 1 << 30


class CheckLevel(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


class CheckResult(Struct, frozen=True):
    subject: str
    level: CheckLevel
    message: str


async def run_diagnostics(
    data_directory: DataDirectory, secret_store: SecretStore
) -> AsyncIterator[CheckResult]:
    """Yield the result of each check. Stops after a database failure: later checks read it."""
    try:
        store = Store(data_directory)
    except CrawlmonError as error:
        yield CheckResult("Database", CheckLevel.PROBLEM, str(error))
        return
    with store:
        for result in _check_store(store):
            yield result
            if result.level is CheckLevel.PROBLEM and result.subject == "Database":
                return
        yield await run_in_thread(partial(_check_keyring, secret_store))
        is_running = is_engine_running(data_directory)
        yield _check_engine(store) if is_running else _check_port(store.key_values.get(Settings))
        yield _check_ingress(store)
        for source in store.sources.list_all():
            async for result in _check_source(AppContext(store, secret_store), source):
                yield result


def _check_store(store: Store) -> Iterator[CheckResult]:
    report = check_integrity(store)
    yield from _describe_damage(report)
    if report.structural_errors:
        yield CheckResult(
            "Database",
            CheckLevel.PROBLEM,
            f"{store.data_directory.store_path} is damaged: {report.structural_errors[0]}. `crawlmon backup` "
            "rebuilds a copy from the readable rows. Restore that copy or an earlier backup.",
        )
        return
    crawls = store.crawls.list_all()
    page_count = sum(crawl.page_count for crawl in crawls)
    summary = (
        f"{pluralize(page_count, 'page')} in {pluralize(len(crawls), 'crawl')}, "
        f"{format_size(store.get_size_on_disk())} in {store.data_directory.path}"
    )
    for path in list_migration_backups(store.data_directory):
        summary += (
            f". {path.name} ({format_size(path.stat().st_size)}) there is the store from before the upgrade, "
            "and can be deleted unless you plan to downgrade."
        )
    if report.is_intact:
        yield CheckResult("Database", CheckLevel.OK, f"OK. {summary}")
    else:
        yield CheckResult("Database", CheckLevel.NOTE, f"All other data is intact. {summary}")
    free_bytes = shutil.disk_usage(store.data_directory.path).free
    yield CheckResult(
        "Disk",
        CheckLevel.OK if free_bytes > _LOW_DISK_SPACE_BYTES else CheckLevel.NOTE,
        f"{format_size(free_bytes)} free.",
    )


def _describe_damage(report: IntegrityReport) -> Iterator[CheckResult]:
    for crawl, pages in report.damaged_pages:
        names = [page.url or f"page {get_page_index(page.id) + 1:,}" for page in pages]
        if PageOrigin.IMPORTED in crawl.page_counts_by_origin:
            advice = "Import its file again to repair it"
        else:
            advice = f"Run `crawlmon sync {crawl.job_id}` while the provider has the results"
        yield CheckResult(
            f"Crawl {crawl.job_id}",
            CheckLevel.PROBLEM,
            f"{pluralize(len(pages), 'page is', 'pages are')} damaged. {advice}. Damaged: {', '.join(names)}",
        )
    if report.damaged_result_count:
        count_text = pluralize(report.damaged_result_count, "stored result is", "stored results are")
        yield CheckResult("Results", CheckLevel.PROBLEM, f"{count_text} damaged. Restore a backup.")
    if report.damaged_delivery_count:
        count_text = pluralize(report.damaged_delivery_count, "logged delivery is", "logged deliveries are")
        yield CheckResult("Deliveries", CheckLevel.NOTE, f"{count_text} damaged and cannot be replayed.")


def _check_keyring(secret_store: SecretStore) -> CheckResult:
    build_result = partial(CheckResult, "Keyring")
    if not secret_store.has_keyring():
        return build_result(CheckLevel.NOTE, "Not available. Secrets are read from environment variables.")
    try:
        secret_store.read_saved("")
    except CrawlmonError as error:
        return build_result(CheckLevel.PROBLEM, str(error))
    return build_result(CheckLevel.OK, "Available.")


def _check_engine(store: Store) -> CheckResult:
    status = store.key_values.get(EngineStatus)
    if (
        error_message := read_storage_error(store.data_directory)
        or status.error_message
        or status.keyring_error
    ):
        return CheckResult("Receiver", CheckLevel.PROBLEM, error_message)
    return CheckResult("Receiver", CheckLevel.OK, f"Listening on {status.local_url}")


def _check_port(settings: Settings) -> CheckResult:
    try:
        bind_socket(settings.host, settings.port).close()
    except BindError as error:
        advice = f" Use `crawlmon settings --port {error.free_port}`." if error.free_port else ""
        return CheckResult("Receiver", CheckLevel.PROBLEM, f"{error}{advice}")
    return CheckResult("Receiver", CheckLevel.NOTE, f"Not running. Port {settings.port} is free.")


def _check_ingress(store: Store) -> CheckResult:
    ingress_mode = store.key_values.get(Settings).ingress_mode
    status = ingress.get_status(store)
    if status.reachability is Reachability.UNREACHABLE:
        level = CheckLevel.PROBLEM
    elif status.reachability is Reachability.REACHABLE or ingress_mode is IngressMode.POLLING:
        level = CheckLevel.OK
    else:
        level = CheckLevel.NOTE
    return CheckResult("Webhook endpoint", level, ingress.format_status(ingress_mode, status, time.time()))


async def _check_source(context: AppContext, source: Source) -> AsyncIterator[CheckResult]:
    build_result = partial(CheckResult, f"Source {source.name}")
    try:
        yield build_result(
            CheckLevel.OK, await check_source(source, await read_secrets(context.secret_store, source))
        )
    except CrawlmonError as error:
        yield build_result(CheckLevel.PROBLEM, str(error))
    for stats in context.store.rejected_deliveries.list_stats():
        if stats.source == source.name and stats.stored_count:
            count_text = pluralize(stats.stored_count, "delivery was", "deliveries were")
            yield build_result(CheckLevel.NOTE, f"{count_text} rejected. Last reason: {stats.last_reason}")
