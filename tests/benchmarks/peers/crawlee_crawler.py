"""Usage: crawlee_crawler.py URL PAGE_LIMIT OUTPUT. Crawlee with turbohtml, writing JSON lines."""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path
from urllib.parse import urljoin

import turbohtml
from crawlee import ConcurrencySettings
from crawlee.crawlers import HttpCrawler
from crawlee.http_clients import ImpitHttpClient

start_url, page_limit, output_path = sys.argv[1:]


async def run_crawl(output):
    seen_urls = {start_url}
    crawler = HttpCrawler(
        http_client=ImpitHttpClient(browser=None),
        concurrency_settings=ConcurrencySettings(desired_concurrency=8, max_concurrency=8),
        max_requests_per_crawl=int(page_limit),
        use_session_pool=False,
        retry_on_blocked=False,
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def on_response(context):
        document = turbohtml.parse(await context.http_response.read())
        output.write(json.dumps({"url": context.request.url, "markdown": document.to_markdown()}) + "\n")
        hrefs = {anchor.attr("href").partition("#")[0] for anchor in document.select("a[href]")}
        urls = {urljoin(context.request.url, href) for href in hrefs} - seen_urls
        seen_urls.update(urls)
        await context.add_requests(
            [url for url in urls if url.startswith(start_url) and url.endswith(".html")]
        )

    await crawler.run([start_url])


with tempfile.TemporaryDirectory() as queue_directory, Path(output_path).open("w") as output:
    os.environ["CRAWLEE_STORAGE_DIR"] = queue_directory
    asyncio.run(run_crawl(output))
