from PySide6.QtWidgets import QPushButton

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document


def test_overview_offers_higher_limit_when_limit_was_reached(gui, workspace, session, connect_provider):
    connect_provider(FirecrawlSimulator(), "main")
    documents = [build_document(page.url, page.markdown) for page in SimulatedSite(4)]
    assess_crawl(workspace.store, add_reconciled_crawl(workspace.store, "job", documents, page_limit=4).id)
    workspace.refresh()
    gui.wait_for_text("The limit of 4 pages was reached")
    assert session.lifecycle.tray_icon.toolTip() == "crawlmon\n1 crawl with problems"
    gui.click_button("Run with a higher limit…")
    assert gui.wait_for_field("Page limit").value() == 20


def test_overview_offers_cancel_when_first_pages_are_all_suspect(gui, workspace, session, connect_provider):
    connect_provider(FirecrawlSimulator(), "main")
    documents = [build_document(f"https://example.com/{name}", "Please sign in.") for name in "abcde"]
    assess_crawl(workspace.store, add_pages(workspace.store, "job", documents).id)
    workspace.refresh()
    gui.wait_for_text("All 5 pages so far look like a sign-in form.")
    banner = session.window.central_widget.overview.summary_banner
    button_texts = [button.text() for button in banner.findChildren(QPushButton) if button.isVisible()]
    assert [text.replace("&", "") for text in button_texts] == ["Cancel crawl…", "Show audit"]
