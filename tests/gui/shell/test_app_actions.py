import json

from PySide6.QtWidgets import QApplication


def test_copy_mcp_configuration_names_data_directory(session, gui, data_directory):
    gui.trigger_menu_action("Copy MCP configuration")
    gui.wait_for_text("read every stored page")
    server = json.loads(QApplication.clipboard().text())["mcpServers"]["crawlmon"]
    assert (server["args"][-1], server["env"]) == ("mcp", {"CRAWLMON_HOME": str(data_directory.path)})
