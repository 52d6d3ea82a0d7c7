"""The configuration with which an MCP client starts `crawlmon mcp`."""

import json
from pathlib import Path

from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line

# Windows executables without a console, and their siblings that have standard streams.
_CONSOLE_EXECUTABLES = {"pythonw.exe": "python.exe", "crawlmon-window.exe": "crawlmon.exe"}


def format_mcp_config(data_directory: DataDirectory) -> str:
    """Return JSON with absolute paths, because a client has neither the shell's PATH nor its variables."""
    executable, *arguments = build_command_line("mcp")
    path = Path(executable)
    server = {
        "command": str(path.with_name(_CONSOLE_EXECUTABLES.get(path.name.lower(), path.name))),
        "args": arguments,
        "env": {"CRAWLMON_HOME": str(data_directory.path)},
    }
    return json.dumps({"mcpServers": {"crawlmon": server}}, indent=2)
