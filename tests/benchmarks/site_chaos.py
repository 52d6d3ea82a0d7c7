"""The model of tests/services/test_site_model.py, with a real engine that is killed with SIGKILL.

Usage: python -m tests.benchmarks.site_chaos [--runs N] [--seed N]
"""

import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import psutil

from crawlmon.model.site import RunStatus
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line
from tests.benchmarks.harness import run_crawlmon
from tests.support.mutating_site import HARMLESS_FAULTS, CheckedDestination, MutatingSite
from tests.support.wait import wait_until
from tests.support.web_site import WebSite

_KILL_PROBABILITY = 0.5
_MAX_KILL_DELAY_SECONDS = 0.6
_RUN_TIMEOUT_SECONDS = 300


class EngineProcess:
    def __init__(self, data_directory):
        self._environment = os.environ | {"CRAWLMON_HOME": str(data_directory.path)}
        self.start_process()

    def start_process(self):
        command = build_command_line("serve", "--port", "0")
        self._process = psutil.Popen(
            command, env=self._environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def kill_processes(self):
        """Kill the engine with its crawler, worker and maintenance processes."""
        for process in [self._process, *self._process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()


def execute_run(store, site, engine, kill_counts):
    """Make the schedule due, and return the finished run. May kill the engine in a random status."""
    with store.write():
        stored_site = store.sites.get_by_name("model")
        stored_site.next_run_at = time.time()
        store.sites.save(stored_site)
    previous_run_count = len(store.sites.list_runs(stored_site.id))

    def wait_for_run(condition):
        def find_run():
            runs = store.sites.list_runs(stored_site.id)
            assert len(runs) <= previous_run_count + 1, "One due time started two runs."
            return len(runs) > previous_run_count and condition(runs[0]) and runs[0]

        return wait_until(find_run, _RUN_TIMEOUT_SECONDS)

    if site.random.random() < _KILL_PROBABILITY:
        status = site.random.choice([RunStatus.CRAWLING, RunStatus.CHECKING, RunStatus.APPLYING])
        wait_for_run(lambda run: run.status is status or not run.status.is_active)
        if status is not RunStatus.APPLYING:
            time.sleep(site.random.uniform(0, _MAX_KILL_DELAY_SECONDS))
        engine.kill_processes()
        kill_counts[store.sites.get_last_run(stored_site.id).status.value] += 1
        engine.start_process()
    return wait_for_run(lambda run: not run.status.is_active)


@click.command()
@click.option("--runs", "run_count", default=200, show_default=True)
@click.option("--seed", default=15, show_default=True)
def main(run_count, seed):
    """Exits with an AssertionError if an invariant is broken."""
    status_counts, kill_counts = Counter(), Counter()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crawlmon-chaos-")))
        data_directory = DataDirectory(directory / "home")
        site = MutatingSite(stack.enter_context(WebSite()), seed)
        destination = CheckedDestination(site)
        run_crawlmon(
            data_directory, "site", "add", "model", site.url, "--schedule", "0 0 29 2 *", "--keep", 3
        )
        store = stack.enter_context(Store(data_directory))
        engine = EngineProcess(data_directory)
        stack.callback(engine.kill_processes)
        for run_index in range(run_count):
            fault = site.prepare_run(run_index, destination)
            run = execute_run(store, site, engine, kill_counts)
            status_counts[run.status.value] += 1
            if run.status is RunStatus.QUARANTINED and fault in HARMLESS_FAULTS:
                run_crawlmon(data_directory, "site", "accept", "model")
            if site.random.random() < 0.2:
                site.event_counts["destination_down"] += 1
                continue
            output_path = directory / "delta.jsonl"
            options = ("--output", output_path, "--force", "--checkpoint", directory / "checkpoint")
            run_crawlmon(data_directory, "site", "export", "model", *options)
            destination.apply_delta(output_path, directory / "delta.removed.jsonl")
            if fault in HARMLESS_FAULTS:
                assert destination.list_pages() == site.list_pages(), f"run {run_index}: {run}"
    click.echo(f"No invariant was broken.\nRuns: {dict(status_counts)}\nKills by status: {dict(kill_counts)}")
    click.echo(f"Events: {dict(site.event_counts)}")


if __name__ == "__main__":
    main()
