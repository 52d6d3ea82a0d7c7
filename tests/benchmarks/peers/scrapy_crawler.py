"""Usage: scrapy_crawler.py URL PAGE_LIMIT OUTPUT. Scrapy with html-to-markdown, writing JSON lines."""

import sys
from urllib.parse import urldefrag

import scrapy
from html_to_markdown import convert
from scrapy.crawler import CrawlerProcess

start_url, page_limit, output_path = sys.argv[1:]


class Spider(scrapy.Spider):
    name = "benchmark"
    start_urls = (start_url,)
    seen_urls = {start_url}  # noqa: RUF012

    def parse(self, response):
        if not isinstance(response, scrapy.http.HtmlResponse):
            return
        yield {"url": response.url, "markdown": convert(response.text).content}
        # Faster than LinkExtractor and the duplicate filter, which favors the peer.
        for href in {href.partition("#")[0] for href in response.xpath("//a/@href").getall()}:
            url = urldefrag(response.urljoin(href)).url
            if url.startswith(start_url) and url.endswith(".html") and url not in self.seen_urls:
                self.seen_urls.add(url)
                yield scrapy.Request(url)


process = CrawlerProcess(
    {
        "CLOSESPIDER_ITEMCOUNT": int(page_limit),
        "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
        "COOKIES_ENABLED": False,
        "DOWNLOAD_DELAY": 0,
        "FEEDS": {output_path: {"format": "jsonlines", "overwrite": True}},
        "LOG_LEVEL": "ERROR",
        "REMOTE_CONTROL_ENABLED": False,
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
    }
)
process.crawl(Spider)
process.start()
