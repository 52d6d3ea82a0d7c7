"""The command-line interface. The module of a command is imported only when that command runs."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from crawlmon.cli.lazy_group import LazyGroup, exempt_imports_from_gc
from crawlmon.utils.formatting import strip_control_characters

COMMAND_PATHS = {
    "demo": "gui:run_demo_command",
    "serve": "serve:run_engine_command",
    "source": "source:source_group",
    "start": "start:start_crawl_command",
    "again": "start:repeat_crawl_command",
    "site": "site_group:site_group",
    "alert": "alert:alert_group",
    "options": "options:list_options_command",
    "retry": "retry:retry_crawl_command",
    "attach": "jobs:attach_job_command",
    "found": "jobs:discover_jobs_command",
    "cancel": "jobs:cancel_crawl_command",
    "end": "jobs:mark_crawl_ended_command",
    "sync": "sync:sync_crawls_command",
    "crawls": "crawls:list_crawls_command",
    "suspects": "suspects:list_suspects_command",
    "deliveries": "deliveries:list_deliveries_command",
    "export": "export:export_crawl_command",
    "import": "import_:import_file_command",
    "search": "search:search_pages_command",
    "history": "history:show_history_command",
    "compare": "compare:compare_crawls_command",
    "audit": "audit:audit_crawl_command",
    "mcp": "mcp:run_mcp_server_command",
    "rename": "jobs:rename_crawl_command",
    "delete": "jobs:delete_crawl_command",
    "settings": "settings:update_settings_command",
    "way-in": "ingress:ingress_group",
    "desktop": "desktop:configure_desktop_command",
    "backup": "backup:create_backup_command",
    "doctor": "doctor:run_diagnostics_command",
    "maintenance": "internal:run_maintenance_command",
    "work": "internal:run_worker_command",
    "crawler": "internal:run_crawler_command",
    "tunnel": "internal:run_tunnel_command",
}


class _MainGroup(LazyGroup):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, Click would expand a pattern such as `--include "/*"` into file names.
        return super().main(*args, windows_expand_args=False, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with exempt_imports_from_gc(ctx):
            from crawlmon.store.errors import USER_FACING_ERRORS, format_error

        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # The streams are None in a bundle without a console.
                stream.reconfigure(encoding="utf-8", errors="replace")
        try:
            return super().invoke(ctx)
        except USER_FACING_ERRORS as error:
            raise click.ClickException(strip_control_characters(format_error(error))) from error


@click.group(
    "crawlmon",
    cls=_MainGroup,
    command_paths=COMMAND_PATHS,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="crawlmon")
@click.option("--tray", is_flag=True, help="Start with the window hidden, if a system tray exists.")
@click.pass_context
def main(ctx: click.Context, tray: bool) -> None:
    """Monitor long web crawls, verify that no page is missing, and export the pages.

    Without a command, opens the window. CRAWLMON_HOME sets the data directory.
    """
    if ctx.invoked_subcommand is None:
        from crawlmon.cli.gui import open_window

        open_window(start_in_tray=tray)
    else:
        atexit.register(gc.freeze)  # Skips the final collection, which takes about 10 ms.
