"""A fake cloudflared: it writes the same log lines, and a loopback proxy replaces Cloudflare's edge.

It records each invocation in FAKE_CLOUDFLARED_STATE_DIRECTORY, and exits with an error if that directory
contains a file named "offline". SIGUSR1 drops the connection, SIGUSR2 restores it, and SIGHUP makes the URL
unreachable without logging.
"""

import json
import os
import signal
import sys
from pathlib import Path

from tests.support.proxy import FakeProxy

state_directory = Path(os.environ["FAKE_CLOUDFLARED_STATE_DIRECTORY"])


def write_log_line(line):
    os.write(2, f"2027-01-05T10:00:00Z {line}\n".encode())


def restore_connection(*_):
    edge_proxy.forced_status = None
    write_log_line(
        "INF Registered tunnel connection connIndex=0 event=0 ip=192.0.2.1 location=prg01 protocol=http2"
    )


def drop_connection(*_):
    edge_proxy.forced_status = 530
    write_log_line("INF Lost connection with the edge connIndex=0")


write_log_line("INF Thank you for trying Cloudflare Tunnel, subject to its terms (https://terms.invalid/).")
write_log_line("INF Requesting new quick Tunnel on trycloudflare.com...")
if (state_directory / "offline").exists():
    sys.exit('failed to request quick Tunnel: Post "https://api.invalid/tunnel": no such host')

edge_proxy = FakeProxy(sys.argv[sys.argv.index("--url") + 1])
signal.signal(signal.SIGTERM, signal.SIG_IGN)  # cloudflared has a 30 s grace period after SIGTERM.
signal.signal(signal.SIGUSR1, drop_connection)
signal.signal(signal.SIGUSR2, restore_connection)
signal.signal(signal.SIGHUP, lambda *_: setattr(edge_proxy, "forced_status", 530))
invocation = {
    "pid": os.getpid(),
    "parent": os.getppid(),
    "arguments": sys.argv[1:],
    "variables": list(os.environ),
}
with (state_directory / "invocations.jsonl").open("a") as invocation_log:
    print(json.dumps(invocation), file=invocation_log)
write_log_line(
    "INF |  Your quick Tunnel has been created! Visit it at (it may take some time to be reachable):  |"
)
write_log_line(f"INF |  {edge_proxy.url}      |")
restore_connection()
while True:
    signal.pause()
