from crawlmon.analysis import find_previous_crawl
from crawlmon.gui.app import Session
from crawlmon.gui.demo import Demo
from crawlmon.gui.workspace import Workspace
from crawlmon.model import JobKind, PageOrigin
from tests.support.gui_driver import GuiDriver


def test_demo_covers_all_providers_and_views_and_recovers_from_outage(
    qtbot, data_directory, run_coroutine, workspace
):
    with Demo(data_directory, outage_delay_seconds=2, outage_seconds=1.5) as demo:
        session = Session(Workspace(data_directory, demo.secret_store, is_simulated=True))
        session.window.show()
        gui = GuiDriver(qtbot, session.window)
        crawls = session.workspace.crawls.values()
        session.workspace.message_posted.connect(workspace.show_message)
        try:
            session.engine_monitor.start()
            session.run_demo(demo)
            assert "simulated" in session.window.windowTitle()
            (site,) = session.workspace.sites.values()
            gui.wait_for_text("is quarantined")
            assert site.revision > 20
            assert session.workspace.get_recent_runs(site.id)[0].id == site.quarantined_run_id
            gui.wait_for_text("The outage has ended")
            providers = {source.provider for source in session.workspace.sources.values()}
            running_crawl = session.window.crawl_actions.crawl
            gui.wait_until(
                lambda: session.window.crawl_actions.crawl.page_counts_by_origin.get(PageOrigin.RECOVERED)
            )
            gui.wait_until(lambda: {crawl.provider for crawl in crawls if crawl.page_count} == providers)
            gui.wait_until(lambda: {crawl.kind for crawl in crawls} == set(JobKind) - {JobKind.BATCH})
            gui.wait_until(lambda: find_previous_crawl(crawls, running_crawl))
            gui.wait_until(
                lambda: any(
                    crawl.has_ended and crawl.missing_count and crawl.poll_state.error_code
                    for crawl in crawls
                )
            )
            gui.wait_for_text("2 rejected")
            gui.wait_for_text("1 discovered")
            assert "rejected deliveries" not in gui.get_visible_text()
            assert session.window.central_widget.overview.timeline_chart.downtime_intervals
        finally:
            run_coroutine(session.close())
