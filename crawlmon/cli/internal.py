"""Hidden commands that the engine and the GUI run as child processes.

Each command imports its implementation when it runs, so that a child loads only the modules that it uses.
"""

import logging
import threading

import click

from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.logging_setup import configure_file_logging
from crawlmon.system.processes import watch_parent_pipe


@click.command("maintenance", hidden=True)
def run_maintenance_command() -> None:
    """Run the engine's maintenance loop until standard input closes."""
    from crawlmon.engine.maintenance import run_maintenance

    data_directory = DataDirectory.from_environment()
    configure_file_logging(data_directory, "maintenance")
    stop_event = threading.Event()
    watch_parent_pipe(stop_event.set)
    try:
        run_maintenance(data_directory, stop_event)
    except Exception:
        logging.getLogger(__name__).exception("The maintenance process failed")
        raise


@click.command("work", hidden=True)
def run_worker_command() -> None:
    """Run one task of `crawlmon.workers`, read from standard input."""
    from crawlmon.workers.runner import run_worker_process

    # Open the file descriptors directly: `sys.stdin` is None in a bundle without a console.
    with open(0, "rb", closefd=False) as input_stream, open(1, "wb", closefd=False) as output_stream:
        run_worker_process(DataDirectory.from_environment(), input_stream, output_stream)


@click.command("tunnel", hidden=True)
def run_tunnel_command() -> None:
    """Run a Cloudflare or ngrok tunnel for the engine."""
    from crawlmon.engine.ingress.tunnel_process import run_tunnel_process

    run_tunnel_process(DataDirectory.from_environment())


@click.command("crawler", hidden=True)
@click.argument("job_id")
def run_crawler_command(job_id: str) -> None:
    """Run one job of the built-in crawler until it ends or standard input closes."""
    from crawlmon.workers.crawler_process import run_crawler_process

    data_directory = DataDirectory.from_environment()
    configure_file_logging(data_directory, "crawler")
    try:
        run_crawler_process(data_directory, job_id)
    except Exception:
        logging.getLogger(__name__).exception("The crawler process of job %s failed", job_id)
        raise SystemExit(1) from None
