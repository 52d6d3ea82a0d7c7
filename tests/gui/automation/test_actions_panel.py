import sys

import pytest

from crawlmon.gui.automation.actions_panel import ActionsPanel
from tests.support.recorded_site import RecordedSite


@pytest.fixture
def panel(workspace, store):
    with RecordedSite(store) as site:
        site.record_run({"apples": "A page about apples."})
        actions_panel = ActionsPanel(workspace)
        actions_panel.show_site(site.id)
        yield actions_panel


def test_export_action_is_added_run_and_removed(panel, show_view, tmp_path):
    output_path = tmp_path / "pages.csv"
    output_path.write_text("Old content")
    gui = show_view(panel)
    gui.click_button("Add action")
    gui.fill_field("Output path", str(output_path))
    gui.click_button("Add")
    gui.click_button("Overwrite")
    gui.click_button("Run action")
    gui.wait_until(lambda: "1 page exported" in panel.log_view.toPlainText())
    assert panel.table.topLevelItem(0).text(1) == f"Export csv to {output_path}"
    gui.click_button("Remove action")
    gui.wait_for_text("Remove action 1?")
    gui.click_button("Remove")
    gui.wait_for_text("No actions")
    assert "A page about apples." in output_path.read_text(encoding="utf-8-sig")


def test_failed_command_shows_status_and_output(panel, show_view):
    gui = show_view(panel)
    gui.click_button("Add action")
    gui.click_button("Run a command")
    gui.click_button("Add")
    gui.wait_for_text("The command is empty.")
    gui.fill_field("Program", sys.executable)
    gui.fill_field("Arguments", "-c\nraise SystemExit('<b>No connection</b>')")
    gui.click_button("Add")
    gui.click_button("Run action")
    gui.wait_until(lambda: "<b>No connection</b>" in panel.log_view.toPlainText())
    assert panel.table.topLevelItem(0).text(2) == "Failed"


def test_vector_action_is_added_after_token_count_and_edited(panel, store, show_view, tmp_path):
    gui = show_view(panel)
    gui.click_button("Add action")
    gui.click_button("Sync a vector store")
    gui.select_option("Vector store", "Qdrant directory")
    gui.fill_field("URL or directory", str(tmp_path / "qdrant"))
    gui.fill_field("Collection", "docs")
    gui.fill_field("Embedding URL", store.sites.get_by_name("docs").settings.request.urls[0] + "v1")
    gui.fill_field("Model", "model-a")
    gui.click_button("Add")
    gui.wait_for_text("1 chunk of 1 page: about 5 tokens")
    assert store.actions.list_all() == []
    gui.click_button("Embed")
    gui.click_button("Edit action")
    gui.fill_field("Embedding key", "$EMBEDDING_KEY")
    gui.click_button("Save")
    gui.wait_until(
        lambda: store.actions.get_by_id(1).target.embedding.endpoint.key_variable == "EMBEDDING_KEY"
    )
