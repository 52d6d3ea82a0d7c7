"""Usage: crawl4ai_crawler.py URL PAGE_LIMIT OUTPUT. Crawl4AI's HTTP strategy, writing JSON lines."""

import asyncio
import json
import os
import sys
from pathlib import Path

start_url, page_limit, output_path = sys.argv[1:]
os.environ["CRAWL4_AI_BASE_DIRECTORY"] = str(Path(output_path).parent)
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Otherwise the import downloads a price list.


async def run_crawl(output):
    from crawl4ai import AsyncWebCrawler, BFSDeepCrawlStrategy, CrawlerRunConfig
    from crawl4ai.async_crawler_strategy import AsyncHTTPCrawlerStrategy
    from crawl4ai.deep_crawling.filters import FilterChain, URLPatternFilter

    strategy = BFSDeepCrawlStrategy(
        max_depth=100,
        max_pages=int(page_limit),
        filter_chain=FilterChain([URLPatternFilter([f"{start_url}*"])]),
    )
    config = CrawlerRunConfig(deep_crawl_strategy=strategy, stream=True, verbose=False)
    async with AsyncWebCrawler(crawler_strategy=AsyncHTTPCrawlerStrategy()) as crawler:
        async for result in await crawler.arun(start_url, config=config):
            if result.success:
                output.write(json.dumps({"url": result.url, "markdown": str(result.markdown)}) + "\n")


with Path(output_path).open("w") as output:
    asyncio.run(run_crawl(output))
