"""Runs the built-in crawler in the test's process, with a resolver limited to loopback."""

import asyncio
import json
import socket
from dataclasses import dataclass

from aiohttp.abc import AbstractResolver

from crawlmon.crawler.fetcher import RetryPolicy
from crawlmon.crawler.job import JobDirectory, JobState
from crawlmon.crawler.options import CrawlerOptions, JobSpec
from crawlmon.crawler.runner import JobRunner
from crawlmon.model import CrawlRequest
from crawlmon.net.address_guard import Network

# In these tests, one loopback address stands for the internet and another for the private network.
PUBLIC_ADDRESS = "127.0.0.1"
PRIVATE_ADDRESS = "127.0.0.2"


class FakeResolver(AbstractResolver):
    """`answers` maps a host to its addresses. Any other host does not resolve."""

    def __init__(self):
        self.answers = {}

    async def resolve(self, host, port=0, family=socket.AF_INET):
        if host not in self.answers:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [
            {
                "hostname": host,
                "host": address,
                "port": port,
                "family": socket.AF_INET,
                "proto": 0,
                "flags": 0,
            }
            for address in self.answers[host]
        ]

    async def close(self):
        pass


@dataclass
class CrawlResult:
    """URLs on the start URL's origin are shortened to their paths."""

    state: JobState
    pages: dict
    failures: dict

    @property
    def codes(self):
        return {url: failure.code for url, failure in self.failures.items()}


class CrawlerHarness:
    def __init__(self, path):
        self.resolver = FakeResolver()
        self.proxy_url = None
        self.retry_policy = RetryPolicy(initial_delay_seconds=0.01, outage_timeout_seconds=0.2)
        self._path = path
        self._job_count = 0

    def create_runner(self, *urls, headers=None, request=None, **options):
        self._job_count += 1
        directory = JobDirectory(self._path / f"job-{self._job_count}")
        directory.create_job(JobSpec(CrawlRequest(urls=urls, **(request or {})), CrawlerOptions(**options)))
        network = Network(self.resolver, PUBLIC_ADDRESS.__eq__, lambda _: self.proxy_url)
        return JobRunner(directory, headers or {}, network=network, retry_policy=self.retry_policy)

    def run_crawl(self, *urls, **arguments):
        return self.run_job(self.create_runner(*urls, **arguments))

    def run_job(self, runner):
        asyncio.run(runner.run_job())
        origin = "/".join(runner.directory.read_spec().request.urls[0].split("/")[:3])

        def shorten_url(url):
            return url.removeprefix(origin) if url.startswith(f"{origin}/") else url

        batch = runner.directory.read_results(0)
        assert not batch.has_more
        documents = [json.loads(document) for document in batch.documents]
        pages = {shorten_url(document["metadata"]["sourceURL"]): document for document in documents}
        failures = {shorten_url(failure.url): failure for failure in batch.failures}
        assert len(pages | failures) == len(documents) + len(batch.failures), "a URL has two results"
        return CrawlResult(batch.state, pages, failures)
