"""The child process that runs a tunnel, and closes it when the engine exits for any reason.

It also isolates the receiver from ngrok's native code, which can hang or crash.
"""

import os
import queue
import signal
import threading
from contextlib import suppress
from typing import NoReturn

import msgspec

from crawlmon.engine.ingress import cloudflared, ngrok
from crawlmon.engine.ingress.messages import TunnelConfig, TunnelStatus
from crawlmon.model import IngressMode
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import watch_parent_pipe

_SHUTDOWN_TIMEOUT_SECONDS = 1.0


def run_tunnel_process(data_directory: DataDirectory) -> NoReturn:
    """Read one TunnelConfig from stdin, and write TunnelStatus lines to stdout."""
    stop_event = threading.Event()
    stdin_lines = queue.SimpleQueue[bytes]()

    def request_shutdown() -> None:
        stop_event.set()
        # Force the exit if the main thread is blocked in a connection attempt.
        threading.Timer(_SHUTDOWN_TIMEOUT_SECONDS, os._exit, [0]).start()

    watch_parent_pipe(on_closed=request_shutdown, on_line=stdin_lines.put)
    signal.signal(signal.SIGTERM, lambda *_: request_shutdown())
    config = msgspec.json.decode(stdin_lines.get(), type=TunnelConfig)
    if config.ingress_mode is IngressMode.NGROK:
        ngrok.run_tunnel(config, _write_status, stop_event)
    else:
        cloudflared.run_tunnel(data_directory, config, _write_status, stop_event)
    os._exit(0)  # Skip interpreter finalization, which is unsafe while the SDK's threads run.


def _write_status(status: TunnelStatus) -> None:
    with suppress(OSError):  # The engine has exited; EOF on stdin triggers the shutdown.
        os.write(1, msgspec.json.encode(status) + b"\n")
