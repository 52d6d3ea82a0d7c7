"""A cloudflared quick tunnel. Runs in the tunnel process."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

from crawlmon.engine.ingress.messages import TunnelConfig, TunnelStatus
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import NO_CONSOLE_FLAGS

_BANNER_URL_PATTERN = re.compile(r"\|\s+(https?://\S+)\s+\|")
_DISCONNECT_PATTERN = re.compile("Unregistered tunnel|Lost connection with the edge|Retrying connection")
_LOG_LINE_PATTERN = re.compile(r"\S+ (DBG|INF|WRN|ERR|FTL) (.*)")
_PR_SET_PDEATHSIG = 1


def run_tunnel(
    data_directory: DataDirectory,
    config: TunnelConfig,
    on_status: Callable[[TunnelStatus], object],
    stop_event: threading.Event,
) -> None:
    """Run cloudflared until it exits or `stop_event` is set, passing each status to `on_status`."""
    try:
        process = _spawn_cloudflared(config.executable_path, data_directory, config.target_url)
    except OSError as error:
        on_status(TunnelStatus(error_message=f"cloudflared cannot be started: {error.strerror}."))
        return

    def forward_statuses() -> None:
        try:
            for status in parse_log_lines(process.stdout or ()):
                on_status(status)
        finally:
            stop_event.set()

    with process:
        reader_thread = threading.Thread(target=forward_statuses, name="cloudflared log reader")
        reader_thread.start()
        stop_event.wait()
        process.kill()  # After SIGTERM, it keeps the tunnel open for another 30 s.
        reader_thread.join()


def parse_log_lines(lines: Iterable[str]) -> Iterator[TunnelStatus]:
    """Yield a status for each connection change or error in `lines`.

    The public URL is logged before the tunnel connects, and other lines contain unrelated URLs.
    """
    public_url = ""
    is_announced = is_connected = False
    for line in filter(None, map(str.strip, lines)):
        # A fatal error that precedes the exit has no log level.
        level, message = (
            line_match.groups() if (line_match := _LOG_LINE_PATTERN.match(line)) else ("FTL", line)
        )
        if "quick Tunnel has been created" in message:
            is_announced = True
        elif is_announced and not public_url and (url_match := _BANNER_URL_PATTERN.search(message)):
            public_url = url_match[1]
        elif "Registered tunnel connection" in message:
            is_connected = True
            yield TunnelStatus(public_url)
        elif is_connected and _DISCONNECT_PATTERN.search(message):
            is_connected = False
            yield TunnelStatus(error_message="cloudflared lost its connection, and is reconnecting.")
        elif not is_connected and level in ("ERR", "FTL"):
            yield TunnelStatus(error_message=f"cloudflared error: {message[:300]}")


def _spawn_cloudflared(
    executable_path: str, data_directory: DataDirectory, target_url: str
) -> subprocess.Popen[str]:
    # Override the user's configuration file, which could route the tunnel to other local services.
    config_path = data_directory.create_private_file(data_directory.path / "cloudflared.yml")
    config_path.write_text("no-autoupdate: true\n", encoding="utf-8")
    excluded_prefixes = ("CRAWLMON_", "NGROK_", "TUNNEL_")
    # Use HTTP/2: many networks block the UDP that the default protocol needs, and there is no fallback.
    options = ["--config", str(config_path), "--protocol", "http2", "--metrics", "127.0.0.1:0"]
    return subprocess.Popen(
        [executable_path, "tunnel", *options, "--url", target_url],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env={name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)},
        preexec_fn=_create_parent_death_hook(),
        creationflags=NO_CONSOLE_FLAGS,
    )


def _create_parent_death_hook() -> Callable[[], object] | None:
    """Return a `preexec_fn` that makes Linux kill cloudflared when its parent dies, even by SIGKILL."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
