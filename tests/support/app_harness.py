"""A test harness for sources, CLI commands, and an engine on a thread or in a child process."""

import asyncio
import json
import os
import queue
import shlex
import subprocess
import threading
from contextlib import ExitStack

import httpx

from crawlmon.engine.engine import Engine
from crawlmon.ipc.engine_lock import acquire_engine_lock
from crawlmon.model import SecretKind, Source
from crawlmon.services import crawls
from crawlmon.simulator import SimulatedSite, SimulatedWebhook
from crawlmon.store.deliveries import DeliveryFilter
from crawlmon.system.processes import build_command_line
from crawlmon.system.secret_store import SecretStore, get_variable_name
from tests.support import commands
from tests.support.wait import wait_until

_http_client = httpx.Client(trust_env=False, verify=False, timeout=30)


def get_expected_pages(job):
    """Return the pages of the simulated `job` in the format of `AppHarness.get_stored_pages`."""
    return sorted((page.url, page.markdown) for page in job.pages)


def create_finished_job(simulator, site=None, webhook=None, **options):
    """Start a simulated job and wait until it ends. The default `site` has five pages."""
    job = simulator.start_job(SimulatedSite(5) if site is None else site, webhook, **options)
    job.wait()
    return job


class AppHarness:
    def __init__(self, store, monkeypatch):
        self.store = store
        self.port = 0
        self.engine = None
        self.engine_process = None
        self._monkeypatch = monkeypatch
        self._simulators = []
        self._exit_stack = ExitStack()
        self._stop_callback = lambda: None

    def close(self):
        self.stop_engine()
        self._exit_stack.close()
        assert [
            request for simulator in self._simulators for request in simulator.foreign_origin_requests
        ] == []

    def add_source(self, simulator, source_name="main", *, api_url=None, **secrets):
        """Start `simulator` and add a source for it. `secrets` override its API key and signing secret."""
        self._simulators.append(self._exit_stack.enter_context(simulator))
        all_secrets = {"api_key": simulator.api_key, "signing_secret": simulator.signing_secret} | secrets
        self._set_secrets(source_name, all_secrets)
        provider_name = type(simulator).__name__.removesuffix("Simulator").lower()
        self.store.sources.add(
            Source(
                source_name,
                provider_name,
                simulator.api_url if api_url is None else api_url,
                options=simulator.source_options,
            )
        )
        return simulator

    def update_secrets(self, source_name="main", **secrets):
        self._set_secrets(source_name, secrets)
        self.store.sources.update(self.store.sources.get_by_name(source_name))

    def _set_secrets(self, source_name, secrets):
        for kind, secret in secrets.items():
            self._monkeypatch.setenv(get_variable_name(source_name, SecretKind(kind)), secret)

    def start_engine(self, **options):
        """Start an engine on a thread. A restarted engine binds the same port."""
        data_directory = self.store.data_directory
        message_queue = queue.Queue()

        async def run_engine():
            self.engine = Engine(
                data_directory,
                SecretStore(data_directory),
                port=self.port,
                on_listening=message_queue.put,
                **options,
            )
            self.loop = asyncio.get_running_loop()
            with acquire_engine_lock(data_directory):
                await self.engine.run()

        thread = threading.Thread(target=asyncio.run, args=[run_engine()])
        thread.start()
        self.port = int(message_queue.get(timeout=60).rpartition(":")[2])

        def stop_thread():
            self.loop.call_soon_threadsafe(self.engine.stop)
            thread.join()

        self._stop_callback = stop_thread

    def start_engine_process(self, **popen_options):
        command = build_command_line("serve", "--port", str(self.port))
        process = self.engine_process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, **popen_options
        )
        first_line = process.stdout.readline()
        assert first_line.startswith("listening on http://127.0.0.1:")
        self.port = int(first_line.rpartition(":")[2])

        def terminate_process():
            process.terminate()
            process.communicate()

        self._stop_callback = terminate_process

    def kill_engine(self):
        self.engine_process.kill()
        self.stop_engine()

    def stop_engine(self):
        stop_callback = self._stop_callback
        self._stop_callback = lambda: None
        stop_callback()

    def get_webhook_url(self, source_name="main"):
        return f"http://127.0.0.1:{self.port}/hooks/{source_name}"

    def create_webhook(self, source_name="main", **options):
        return SimulatedWebhook(self.get_webhook_url(source_name), **options)

    def post_delivery(self, signed_delivery, source_name="main"):
        headers, body = signed_delivery
        return _http_client.post(self.get_webhook_url(source_name), headers=headers, content=body).status_code

    def run_command(self, command_line, **options):
        return commands.run_command(command_line, **options)

    def run_command_in_subprocess(self, command_line, **options):
        command = build_command_line(*shlex.split(command_line))
        return subprocess.run(command, capture_output=True, text=True, env=dict(os.environ), **options)

    def run_json_command(self, command_line):
        return json.loads(self.run_command(f"{command_line} --json").stdout)

    def attach_job(self, job, source_name="main"):
        return crawls.attach_job(self.store, self.store.sources.get_by_name(source_name), job.id)

    def sync_job(self, job):
        return self.run_command(f"sync {job.id}")

    def attach_and_sync_job(self, job):
        """Attach `job`, run `crawlmon sync` on it, and return its crawl."""
        self.attach_job(job)
        self.sync_job(job)
        return self.get_crawl(job)

    def get_crawl(self, job, source_name="main"):
        return self.store.crawls.get_by_job_id(source_name, getattr(job, "id", job))

    def wait_for_crawl(self, job, condition, source_name="main"):
        """Wait until `condition` is true for the crawl of `job`, and return the crawl."""
        return wait_until(lambda: (crawl := self.get_crawl(job, source_name)) and condition(crawl) and crawl)

    def wait_until_reconciled(self, job, source_name="main"):
        return self.wait_for_crawl(job, lambda crawl: crawl.reconciled, source_name)

    def wait_for_poll_error(self, job):
        return self.wait_for_crawl(job, lambda crawl: crawl.poll_state.error_code)

    def get_summary(self, job):
        return next(row["account"] for row in self.run_json_command("crawls") if row["job_id"] == job.id)

    def get_stored_pages(self, job, source_name="main"):
        crawl = self.get_crawl(job, source_name)
        pages = self.store.pages
        return sorted(
            (row.url, pages.read_document(row).markdown)
            for row in pages.iter_pages(crawl.id, crawl.page_count)
        )

    def export_text(self, job, options="--format jsonl"):
        output_path = self.store.data_directory.path.with_name("exported")
        assert self.run_command(f"export {job.id} --output {output_path} --force {options}").exit_code == 0
        return output_path.read_text(encoding="utf-8")

    def export_rows(self, job, options=""):
        return [
            json.loads(line) for line in self.export_text(job, f"--format jsonl {options}").split("\n")[:-1]
        ]

    def get_delivery_statuses(self, **filters):
        rows = self.store.deliveries.list_recent(DeliveryFilter(**filters), limit=10**6)
        return [row.status for row in reversed(rows)]
