"""Starting a run of a site and waiting for it, alongside an engine or without one."""

import math
import time

from crawlmon.engine.foreground.automation import run_automation, send_alerts_without_engine
from crawlmon.engine.foreground.crawls import (
    check_deadline,
    is_download_blocked,
    retry_blocked_download,
    wait_for_crawls,
)
from crawlmon.engine.foreground.observer import WaitObserver
from crawlmon.engine.maintenance import MAX_FOREGROUND_INDEX_PAGES
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.services.context import AppContext
from crawlmon.services.crawls import is_local
from crawlmon.services.run_status import is_ready_to_process
from crawlmon.services.site_runs import advance_site, can_advance, start_run
from crawlmon.store.compaction import compact_store
from crawlmon.utils.blocking import run_coroutine

_RECOVERY_INTERVAL_SECONDS = 1.0


def start_site_run(context: AppContext, site: Site, observer: WaitObserver) -> SiteRun:
    """Start a run. If that fails, send the alerts about it before raising."""
    try:
        return run_coroutine(start_run(context, site.id))
    except CrawlmonError:
        send_alerts_without_engine(context, observer)
        raise


def wait_for_run(
    context: AppContext, site: Site, run_id: int, observer: WaitObserver, deadline: float = math.inf
) -> SiteRun:
    """Download and evaluate the run. It is still active on return if its download cannot continue.

    Call `finish_run` afterwards. Raises TimeoutError at `deadline`, a value of `time.monotonic`.
    """
    store = context.store
    while (run := store.sites.get_run(run_id)) and run.status.is_active:
        if can_advance(store, run):
            run_coroutine(advance_site(context, site.id))
            if run.status is RunStatus.STARTING:
                check_deadline(deadline)
                time.sleep(_RECOVERY_INTERVAL_SECONDS)
        elif crawl := store.crawls.get_by_id(run.crawl_id or 0):
            retry_blocked_download(context, crawl, observer, deadline)
            crawls = wait_for_crawls(context, [crawl], _should_stop_waiting, observer, deadline)
            if crawls and not is_ready_to_process(crawls[0]) and is_download_blocked(crawls[0]):
                break
    if run is None:
        raise CrawlmonError(f"The site {site.name} was removed.")
    return run


def finish_run(context: AppContext, site: Site, observer: WaitObserver) -> None:
    """Do the work that follows a run: compaction, the site's actions and the alerts."""
    if not is_engine_running(context.store.data_directory):
        # Deduplicates the pages that were copied into the snapshot.
        compact_store(context.store, max_index_pages=MAX_FOREGROUND_INDEX_PAGES)
    run_automation(context, site.id, observer)


def _should_stop_waiting(crawl: Crawl) -> bool:
    # The last poll of a local crawl deletes its job files.
    if crawl.reconciled and is_local(crawl):
        return crawl.is_polling_finished
    return is_ready_to_process(crawl) or is_download_blocked(crawl)
