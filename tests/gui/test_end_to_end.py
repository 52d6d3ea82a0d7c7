import json

from crawlmon.simulator import FaultConfig, FirecrawlSimulator, SimulatedSite


def test_first_crawl_exports_all_pages_despite_dropped_deliveries_and_engine_crash(
    gui, session, workspace, engine_url, tmp_path
):
    faults = FaultConfig(drop_rate=0.3, duplicate_rate=0.1, reorder_rate=1.0, retry_delay_scale=0.005)
    with FirecrawlSimulator(
        faults=faults, site=SimulatedSite(2000, page_bytes=600), pause_after=1200
    ) as provider:
        gui.click_button("Add a source")
        gui.fill_field("API key", f"  {provider.api_key}\n")
        gui.fill_field("API URL", provider.api_url)
        gui.click_button("Test and add")
        gui.click_button("Use until crawlmon quits")
        gui.wait_for_text("Source added. Connected")
        assert gui.wait_for_field("Webhook URL").text() == f"{engine_url}/hooks/firecrawl"

        gui.click_button("New crawl")
        gui.fill_field("Start URL", "docs.example.com")
        gui.fill_field("Page limit", "2000")
        gui.click_button("Crawl up to 2,000 pages")
        gui.wait_until(lambda: any(crawl.page_count > 300 for crawl in workspace.crawls.values()))
        killed_process = session.engine_monitor.supervisor.process
        killed_process.kill()
        (job,) = provider.jobs.values()
        gui.wait_until(
            lambda: (
                session.engine_monitor.supervisor.process not in (None, killed_process)
                and session.engine_monitor.state.is_running
            )
        )
        job.resume_processing()
        gui.wait_for_text("2,000 pages downloaded, none missing.")

        (crawl,) = workspace.crawls.values()
        assert crawl.page_counts_by_origin["webhook"] > 0
        assert crawl.page_counts_by_origin["recovered"] > 400
        gui.wait_for_text(f"{crawl.page_counts_by_origin['recovered']:,}\nrecovered")
        gui.click_button("Export")
        output_path = tmp_path / "docs.jsonl"
        gui.fill_field("Save to", str(output_path))
        gui.click_button("Export")
        gui.wait_for_text("Open directory")
        exported_rows = [json.loads(line) for line in output_path.read_text(encoding="utf-8").splitlines()]
        assert len(exported_rows) == 2000
        assert {row["url"]: row["markdown"] for row in exported_rows} == {
            page.url: page.markdown for page in job.pages
        }
