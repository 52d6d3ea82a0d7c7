"""A minimal MCP client. Importing the SDK's client would add its start-up time to the measurement."""

import json
import subprocess
import sys


def call_tool(name, **arguments):
    """Start `crawlmon mcp`, call one tool, and wait for the server to exit."""
    client_info = {"name": "benchmark", "version": "1"}
    requests = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client_info},
        "notifications/initialized": None,
        "tools/call": {"name": name, "arguments": arguments},
    }
    command = [sys.executable, "-m", "crawlmon", "mcp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for method, parameters in requests.items():
            fields = {"id": method, "params": parameters} if parameters else {}
            print(json.dumps({"jsonrpc": "2.0", "method": method} | fields), file=process.stdin, flush=True)
            if parameters:
                result = json.loads(process.stdout.readline())["result"]
    assert not result.get("isError"), result
