"""Tabs of agent, extract, monitor and file set jobs, tested with the simulators and a real engine."""

import json

from crawlmon.gui.crawl.files_tab import FilesTab
from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.crawl.results_tab import ResultsTab
from crawlmon.services.crawls import request_sync
from crawlmon.simulator import FirecrawlSimulator, SichtaSimulator, SimulatedPage, SimulatedSite
from tests.support.exports import SITE_URL
from tests.support.gui_views import (
    get_clipboard_text,
    get_column_cells,
    get_viewer_text,
    index_all_pages,
    select_option_with_keys,
)

_JOB_RESULT = {"plans": [{"name": "<b>Team</b>", "price": 49}]}


def get_tab_titles(tabs):
    return [tabs.tab_bar.tabText(tab_index).split("  ")[0] for tab_index in range(tabs.tab_bar.count())]


def test_results_tab_shows_agent_actions_incrementally_then_result(app, open_crawl, tabs, tabs_gui):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    job = provider.start_job(
        SimulatedSite(3), app.create_webhook(), kind="agent", result=_JOB_RESULT, pause_after=0
    )
    open_crawl(app.wait_for_crawl(job, bool))
    tabs_gui.wait_for_text("Actions are listed as they are received")
    assert get_tab_titles(tabs) == ["Result", "Deliveries"]
    job.advance_pages(2)
    results_tab = tabs.get_tab(ResultsTab)
    tabs_gui.wait_until(lambda: get_column_cells(results_tab.table, 2) == [page.url for page in job.pages])
    job.run_to_completion()
    tabs_gui.wait_until(lambda: "plans" in get_viewer_text(results_tab.text_viewer))
    assert json.loads(get_viewer_text(results_tab.text_viewer)) == _JOB_RESULT
    assert sorted(get_column_cells(results_tab.table, 1)) == ["result", "scrape", "scrape", "scrape"]


def test_results_tab_shows_extract_data_and_full_payload(app, open_crawl, tabs, tabs_gui):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    open_crawl(
        app.wait_for_crawl(
            provider.start_job(SimulatedSite(2), app.create_webhook(), kind="extract", result=_JOB_RESULT),
            lambda crawl: crawl.result_count,
        )
    )
    results_tab = tabs.get_tab(ResultsTab)
    tabs_gui.wait_until(lambda: get_viewer_text(results_tab.text_viewer))
    tabs_gui.click_button("Copy")
    assert json.loads(get_clipboard_text()) == _JOB_RESULT
    assert not results_tab.table.isVisible()
    tabs_gui.open_tab("Full payload")
    tabs_gui.wait_until(lambda: json.loads(get_viewer_text(results_tab.text_viewer)) != _JOB_RESULT)
    tabs.open_export_dialog()
    tabs_gui.wait_for_text("1 result, an estimated")


def test_results_tab_shows_error_of_failed_extract(app, open_crawl, tabs_gui):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    job = provider.start_job(SimulatedSite(2), app.create_webhook(), kind="extract", pause_after=1)
    job.inject_failure("Out of time.")
    open_crawl(app.wait_for_crawl(job, lambda crawl: crawl.has_ended))
    tabs_gui.wait_for_text("The job failed. Out of time.")


def test_pages_tab_shows_change_counts_and_diff_for_monitor_check(app, store, open_crawl, tabs, tabs_gui):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    old_pages = [SimulatedPage(f"{SITE_URL}/{name}", markdown=f"{name} costs 10") for name in ("a", "b", "c")]
    first_check = provider.start_job(SimulatedSite(old_pages), app.create_webhook(), kind="monitor")
    first_check.wait()
    new_pages = [
        old_pages[0],
        SimulatedPage(f"{SITE_URL}/b", markdown="b costs 12"),
        SimulatedPage(f"{SITE_URL}/d", markdown="d"),
    ]
    open_crawl(
        app.wait_until_reconciled(
            provider.start_job(
                SimulatedSite(new_pages), app.create_webhook(), kind="monitor", previous=first_check
            )
        )
    )
    index_all_pages(store)
    tabs_gui.wait_for_text("1 changed · 1 new · 1 removed · 1 same")
    select_option_with_keys(tabs_gui, "Page filter", "Changed")
    tabs_gui.wait_until(
        lambda: (
            "\u2212 b costs 10\n+ b costs 12" in get_viewer_text(tabs.get_tab(PagesTab).preview.text_viewer)
        )
    )


def test_files_tab_lists_manifest_before_download_and_previews_file_after(app, open_crawl, tabs, tabs_gui):
    provider = app.add_source(SichtaSimulator())
    provider.faults.api_outage_status = 503
    app.start_engine()
    provider.start_job(
        SimulatedSite([SimulatedPage("llms.txt", markdown="# Example")], host="example.com"),
        app.create_webhook(),
        sequence_number=7,
    )
    open_crawl(app.wait_for_crawl("example.com-7", lambda crawl: crawl.poll_state.error_code))
    files_tab = tabs.get_tab(FilesTab)
    tabs_gui.wait_for_text("This file is not downloaded")
    assert get_tab_titles(tabs) == ["Files", "Changes", "Deliveries"]
    assert get_column_cells(files_tab.table) == ["llms.txt"]
    provider.faults.api_outage_status = None
    request_sync(app.store, [tabs.crawl_id])
    tabs_gui.wait_until(lambda: get_viewer_text(files_tab.preview.text_viewer) == "Example")
    assert get_column_cells(files_tab.table, 3) == ["✓ hash matches"]


def test_results_tab_labels_partial_result(app, open_crawl, tabs, tabs_gui):
    provider = app.add_source(FirecrawlSimulator())
    job = provider.start_job(
        SimulatedSite(2), kind="agent", failure_message="Out of credits.", partial_result=_JOB_RESULT
    )
    job.wait()
    app.attach_job(job)
    app.start_engine()
    open_crawl(app.wait_until_reconciled(job))
    results_tab = tabs.get_tab(ResultsTab)
    tabs_gui.wait_until(lambda: get_viewer_text(results_tab.text_viewer))
    assert json.loads(get_viewer_text(results_tab.text_viewer)) == _JOB_RESULT
    assert results_tab.tab_bar.tabText(0) == "Partial data"
