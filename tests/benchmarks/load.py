"""A low-overhead load generator that sends prebuilt deliveries to a loopback receiver and times each one."""

import asyncio
import itertools
import os
import statistics
import subprocess
import time
from contextlib import contextmanager

import uvloop

from crawlmon.simulator import build_firecrawl_delivery
from crawlmon.system.processes import build_command_line
from tests.benchmarks import corpus, stores
from tests.benchmarks.harness import query_value, run_crawlmon

SECRET = "simulated"
_WARM_UP_FRACTION = 0.1  # The untimed fraction of each run, which lets a JIT compiler warm up.
_seeds = itertools.count(1)


def serialize_request(signed_delivery, source=stores.SOURCE.name):
    headers, body = signed_delivery
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    request_head = f"POST /hooks/{source} HTTP/1.1\r\nHost: localhost\r\n"
    request_head += f"{header_lines}Content-Length: {len(body)}\r\n\r\n"
    return request_head.encode() + body


def build_page_requests(count, page_bytes=16_000, job_id="ingested"):
    """Return `count` serialized Firecrawl deliveries, whose pages differ from those of any other call."""
    return [
        serialize_request(build_firecrawl_delivery(SECRET, job_id, page))
        for page in corpus.generate_pages(count, page_bytes, seed=next(_seeds))
    ]


@contextmanager
def run_receiver(*command, env=None, stderr=None):
    """Run the receiver `command`, and yield its port and its process."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=os.environ | (env or {})
    ) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2]), process
        finally:
            process.terminate()


def run_engine(data_directory, provider="firecrawl", env=None):
    """Run `crawlmon serve`. The source has no API key or API URL, so nothing is polled."""
    env = (env or {}) | {
        "CRAWLMON_HOME": str(data_directory.path),
        "CRAWLMON_SIMULATED_SIGNING_SECRET": SECRET,
        "CRAWLMON_SIMULATED_API_KEY": "",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }
    # With a command, because `env` can select a version that has another store format.
    if not data_directory.store_path.exists() or not query_value(
        data_directory.store_path, "SELECT count(*) FROM sources"
    ):
        run_crawlmon(data_directory, "source", "add", stores.SOURCE.name, "--provider", provider, env=env)
    return run_receiver(*build_command_line("serve", "--port", "0"), env=env, stderr=subprocess.DEVNULL)


def send_after_warm_up(port, requests, connection_count=64):
    warm_up_count = int(len(requests) * _WARM_UP_FRACTION)
    send_requests(port, requests[:warm_up_count], min(connection_count, warm_up_count))
    return send_requests(port, requests[warm_up_count:], connection_count)


def send_requests(port, requests, connection_count=64, requests_per_second=None):
    """Send `requests` with one in flight per connection. Raise on any status other than 200."""
    return uvloop.run(_send_requests(port, requests, connection_count, requests_per_second))


class _SenderProtocol(asyncio.Protocol):
    def __init__(self, schedule, latencies, done_future):
        self._schedule = schedule
        self._latencies = latencies
        self._done_future = done_future

    def connection_made(self, transport):
        self.transport = transport

    def send_next_request(self):
        if (entry := next(self._schedule, None)) is None:
            self._done_future.set_result(None)
            return
        send_at, request = entry
        if (delay_seconds := send_at - time.perf_counter()) > 0:
            self._done_future.get_loop().call_later(delay_seconds, self._write_request, request)
        else:
            self._write_request(request)

    def _write_request(self, request):
        self._sent_at = time.perf_counter()
        self.transport.write(request)

    def data_received(self, data):
        if b"HTTP/1.1 200" in data:
            self._latencies.append(time.perf_counter() - self._sent_at)
            self.send_next_request()
        elif b"HTTP/" in data:  # Data without a status line is the body of the previous response.
            self._done_future.set_exception(RuntimeError(data))

    def connection_lost(self, error):
        if not self._done_future.done():
            self._done_future.set_exception(ConnectionError("The receiver closed the connection."))


def _schedule_requests(requests, requests_per_second):
    started_at = time.perf_counter()
    for index, request in enumerate(requests):
        yield started_at + (index / requests_per_second if requests_per_second else 0), request


async def _send_requests(port, requests, connection_count, requests_per_second):
    loop = asyncio.get_running_loop()
    latencies = []
    schedule = _schedule_requests(requests, requests_per_second)
    done_futures = [loop.create_future() for _ in range(connection_count)]
    senders = [_SenderProtocol(schedule, latencies, done_future) for done_future in done_futures]
    for sender in senders:
        await loop.create_connection(lambda sender=sender: sender, "127.0.0.1", port)
    started_at = time.perf_counter()
    for sender in senders:
        sender.send_next_request()
    await asyncio.gather(*done_futures)
    seconds = time.perf_counter() - started_at
    for sender in senders:
        sender.transport.close()
    percentiles = statistics.quantiles(latencies, n=100)
    return {
        "seconds": seconds,
        "rate": len(latencies) / seconds,
        "median_ms": percentiles[49] * 1e3,
        "p99_ms": percentiles[98] * 1e3,
    }
