"""The window and its engine during 20 minutes of deliveries, while three sites run every minute."""

import html
from collections import Counter
from contextlib import ExitStack, suppress

import psutil

from crawlmon.model import EngineStatus
from crawlmon.model.site import RunStatus
from crawlmon.store import Store
from tests.benchmarks import load, stores
from tests.benchmarks.corpus import generate_pages
from tests.benchmarks.harness import list_process_tree, run_crawlmon
from tests.benchmarks.sites import publish_pages
from tests.benchmarks.window import copy_compacted_store, run_window
from tests.support.wait import wait_until
from tests.support.web_site import WebSite

_PAGES_PER_SECOND = 50
_SITE_COUNT = 3
_SITE_PAGE_COUNT = 98  # The next pages of `generate_pages` are errors.


def run_benchmark(context):
    data_directory = copy_compacted_store(context, 500, "soak")
    step_seconds = context.select_size(60, 2)
    samples = []
    with ExitStack() as stack:
        store = stack.enter_context(Store(data_directory))
        store.sources.add(stores.SOURCE)  # It has no API key or API URL, so nothing is polled.
        secrets = {"CRAWLMON_SIMULATED_SIGNING_SECRET": load.SECRET, "CRAWLMON_SIMULATED_API_KEY": ""}
        window = stack.enter_context(run_window(data_directory, **secrets))
        status = wait_until(lambda: (status := store.key_values.get(EngineStatus)).port and status)
        servers = {f"site{index}": stack.enter_context(WebSite()) for index in range(_SITE_COUNT)}
        _publish_revision(servers, 0)
        for name, server in servers.items():
            settings = ("--schedule", "* * * * *", "--keep", 3, "--limit", 200)
            run_crawlmon(data_directory, "site", "add", name, server.url, *settings)
            output = ("--format", "chunks", "--output", context.temporary_directory / f"{name}.jsonl")
            run_crawlmon(data_directory, "site", "action", "add", name, "export", *output)
        step_count = context.select_size(20, 4)
        for step_index in range(step_count):
            requests = load.build_page_requests(_PAGES_PER_SECOND * step_seconds, 4000, job_id="soak")
            load.send_requests(
                status.port, requests, connection_count=4, requests_per_second=_PAGES_PER_SECOND
            )
            if step_index == 0:
                window.run_command("follow_soak_crawl")
            samples.append(_sample_usage(window))
            _publish_revision(servers, step_index + 1)
        assert (
            store.crawls.resolve_reference("soak").page_count == step_count * step_seconds * _PAGES_PER_SECOND
        )
        run_counts = Counter(
            run.status for site in store.sites.list_all() for run in store.sites.list_runs(site.id)
        )
    logs = "".join(path.read_text() for path in data_directory.log_directory.iterdir())
    for name, unit in (("memory", "MB"), ("open files", "")):
        baseline = ("at 25% of the run", samples[len(samples) // 4][name])
        context.report_metric(f"{name} at the end", samples[-1][name], unit, baseline=baseline, maximum=1.1)
    min_run_count = _SITE_COUNT * max(step_count * step_seconds // 60 - 1, 0)
    context.report_metric("accepted runs", run_counts.pop(RunStatus.ACCEPTED, 0), "", minimum=min_run_count)
    other_count = sum(count for run_status, count in run_counts.items() if not run_status.is_active)
    context.report_metric("runs with another outcome", other_count, "", maximum=0)
    context.report_metric("tracebacks in the logs", logs.count("Traceback"), "", maximum=0)


def _publish_revision(servers, revision):
    for name, server in servers.items():
        pages = generate_pages(_SITE_PAGE_COUNT, 4000, host=name, revision=revision)
        bodies = {
            f"/{index}": f"<title>{index}</title><pre>{html.escape(page.markdown)}</pre>".encode()
            for index, page in enumerate(pages)
        }
        publish_pages(server, bodies, has_validators=True)
        server.requests.clear()


def _sample_usage(window):
    """Sum over the window, the engine and the maintenance process, without the short-lived workers."""
    usage = Counter()
    for pid in list_process_tree(window.pid):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if not {"work", "crawler"} & set(process.cmdline()):
                usage += {"memory": process.memory_info().rss / 1e6, "open files": process.num_fds()}
    return usage
