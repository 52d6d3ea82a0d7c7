"""Runs actions and sends alerts in a process that cannot rely on a running engine."""

import time

from crawlmon.engine.foreground.observer import WaitObserver
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.services.context import AppContext
from crawlmon.utils.blocking import run_coroutine


def run_automation(context: AppContext, site_id: int, observer: WaitObserver) -> None:
    """Run the site's due actions and send the alerts.

    If an engine has started an attempt, this waits for it.
    """
    store = context.store
    if store.actions.list_by_site(site_id):
        from crawlmon.workers.automation import run_due_actions

        for attempt in run_coroutine(run_due_actions(store.data_directory, site_id)):
            observer.report_attempt(attempt)
    send_alerts_without_engine(context, observer)


def send_alerts_without_engine(context: AppContext, observer: WaitObserver) -> None:
    store = context.store
    if not store.alert_channels.list_all() or is_engine_running(store.data_directory):
        return
    from crawlmon.services.alerts.delivery import deliver_alerts, has_unsummarized_changes
    from crawlmon.services.alerts.incidents import queue_incident_alerts

    queue_incident_alerts(store, time.time())
    if has_unsummarized_changes(store):
        from crawlmon.workers.automation import run_change_summaries

        run_coroutine(run_change_summaries(store.data_directory))
    deliver_alerts(context)
    for channel in store.alert_channels.list_all():
        if channel.error_message:
            observer.report_warning(f"Alert {channel.name}: {channel.error_message}")
