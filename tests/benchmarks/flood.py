"""Valid deliveries with 500 idle connections and 16 senders of forged requests, half of them 60 MiB."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import load
from tests.benchmarks.harness import read_process_usage

_PROVIDER_TIMEOUT_MS = 10_000


def run_benchmark(context):
    data_directory = DataDirectory(context.temporary_directory / "home")
    stop_event = threading.Event()
    valid_requests = load.build_page_requests(context.select_size(1000, 100))
    forged_requests = [
        load.serialize_request(({"X-Firecrawl-Signature": "sha256=00"}, os.urandom(size)))
        for size in (60 << 20, 16_000)
    ]

    def send_forged_requests(port, request):
        while not stop_event.is_set():
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(request)
                assert not connection.recv(12).endswith(b"200")

    with (
        load.run_engine(data_directory) as (port, engine),
        ThreadPoolExecutor(16) as executor,
        ExitStack() as stack,
    ):
        stack.callback(stop_event.set)
        for _ in range(500):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        futures = [executor.submit(send_forged_requests, port, request) for request in forged_requests * 8]
        metrics = load.send_requests(port, valid_requests, connection_count=8, requests_per_second=50)
        peak_memory_mb = read_process_usage(engine.pid)["peak_memory_mb"]
    for future in futures:
        future.result()
    with Store(data_directory) as store:
        assert store.crawls.resolve_reference("ingested").page_count == len(valid_requests)
        disk_usage_mb = store.get_size_on_disk() / 1e6
    context.report_metric("valid delivery latency, median", metrics["median_ms"], "ms")
    context.report_metric(
        "valid delivery latency, 99th percentile", metrics["p99_ms"], "ms", maximum=_PROVIDER_TIMEOUT_MS
    )
    context.report_metric("the engine's peak memory", peak_memory_mb, "MB")
    context.report_metric("disk usage", disk_usage_mb, "MB")
