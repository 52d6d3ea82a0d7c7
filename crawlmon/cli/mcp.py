"""crawlmon mcp."""

import click

from crawlmon.services.mcp_config import format_mcp_config
from crawlmon.system.data_directory import DataDirectory


@click.command("mcp")
@click.option("--print-config", is_flag=True, help="Print the configuration for an MCP client, and exit.")
def run_mcp_server_command(print_config: bool) -> None:
    """Run a read-only MCP server on standard input and output."""
    if print_config:
        click.echo(format_mcp_config(DataDirectory.from_environment()))
        return
    from crawlmon.api import Client  # Slow to import, like the SDK.
    from crawlmon.mcp_server.server import create_server

    create_server(Client(read_only=True)).run("stdio")
