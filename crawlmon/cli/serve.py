"""crawlmon serve."""

import asyncio
import signal
import sys
from collections.abc import Callable

import click
import msgspec

from crawlmon.cli.output import print_line, print_stderr
from crawlmon.model import Secrets
from crawlmon.store import Store
from crawlmon.system import processes
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.logging_setup import configure_file_logging, configure_stderr_logging
from crawlmon.system.secret_store import SecretStore


@click.command("serve")
@click.option("--host", help="The address to listen on.  [default: the host setting, initially 127.0.0.1]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="0 selects any free port.  [default: the port setting, initially 8787]",
)
@click.option(
    "--child",
    "is_child",
    is_flag=True,
    hidden=True,
    help="Read session secrets from stdin, and exit when it closes.",
)
def run_engine_command(host: str | None, port: int | None, is_child: bool) -> None:
    """Receive webhooks and poll providers without a window, until stopped.

    Prints crawl outcomes, polling errors and rejected deliveries to stderr.
    """
    from crawlmon.engine.status_publisher import clear_stale_status
    from crawlmon.ipc.engine_lock import acquire_engine_lock

    data_directory = DataDirectory.from_environment()
    with Store(data_directory) as store:
        clear_stale_status(store)
        if not (is_child or store.sources.list_all() or store.sites.list_all()):
            print_stderr(
                "There are no sources yet. Add one with `crawlmon source add`; no restart is needed."
            )
    with acquire_engine_lock(data_directory):
        configure_file_logging(data_directory, "engine")
        if not is_child:
            configure_stderr_logging()
        if sys.platform == "win32":
            # The default ProactorEventLoop closes the listening socket after one failed accept.
            asyncio.run(
                _run_engine(data_directory, host, port, is_child), loop_factory=asyncio.SelectorEventLoop
            )
        else:
            import uvloop

            uvloop.run(_run_engine(data_directory, host, port, is_child))


async def _run_engine(
    data_directory: DataDirectory, host: str | None, port: int | None, is_child: bool
) -> None:
    from crawlmon.engine.engine import Engine

    engine = Engine(
        data_directory,
        SecretStore(data_directory),
        host=host,
        port=port,
        fail_on_bind_error=not is_child,
        on_listening=print_line,
    )
    loop = asyncio.get_running_loop()

    def call_on_loop[*Arguments](callback: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(callback, *arguments)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: call_on_loop(engine.stop))
    if is_child:
        decode_secrets = msgspec.json.Decoder(dict[str, Secrets]).decode
        processes.watch_parent_pipe(
            on_closed=lambda: call_on_loop(engine.stop),
            on_line=lambda line: call_on_loop(engine.set_session_secrets, decode_secrets(line)),
        )
    await engine.run()
