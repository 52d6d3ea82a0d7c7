"""Crawls and audits a PlantedSite through the commands, and compares the findings with what was planted."""

import json
from urllib.parse import urldefrag

from crawlmon.api import Client
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from tests.support.commands import run_command

PAGE_LIMIT = 1_000_000


def read_findings(job_id, options=""):
    result = run_command(f"audit {job_id} --json {options}")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def crawl_and_audit(data_directory, site, accepted_urls=()):
    """Return the job id, and the findings after a check of every link. `accepted_urls` are not suspect."""
    client = Client(data_directory.path)
    job_id = client.wait_for_crawl(client.start_crawl(site.url, page_limit=PAGE_LIMIT).id).id
    for url in accepted_urls:
        assert run_command(f"suspects {job_id} --accept {url}").exit_code == 0
    read_findings(job_id)
    with Store(data_directory) as store, PageIndex(store) as index:
        external_urls = index.audits.list_unchecked_urls(
            store.crawls.resolve_reference(job_id).id, internal=False
        )
    # A link that was not rewritten would send a request to a real host.
    other_urls = [url for url in external_urls if not url.startswith(f"{site.external_origin}/")]
    assert not other_urls, f"Links to other hosts were not rewritten: {other_urls[:5]}"
    return job_id, read_findings(job_id, "--check-links")


def list_issue_pairs(findings):
    return {(finding["issue"], finding["url"]) for finding in findings}


def list_link_pairs(findings, issue, origin):
    """Return the pairs of target and referrer of the findings of `issue` whose target is on `origin`."""
    return {
        (finding["url"], referrer["url"].removesuffix("index.html"))
        for finding in findings
        if finding["issue"] == issue and finding["url"].startswith(f"{origin}/")
        for referrer in finding["referrers"]
    }


def audit_as_firecrawl(data_directory, site, job_id, field_name, path):
    """Import the crawl in Firecrawl's shape, with only the format `field_name`.

    Return the broken links that its audit found, and those whose 404 page the file contains.
    """
    links_by_page = site.read_links()
    documents = []
    with Store(data_directory) as store:
        crawl = store.crawls.resolve_reference(job_id)
        for page in store.pages.iter_pages(crawl.id, crawl.page_count):
            fields = {
                "links": sorted(links_by_page.get(page.final_url, ())),
                "markdown": store.pages.read_document(page).markdown,
            }
            metadata = {"sourceURL": page.url, "url": page.final_url, "statusCode": page.status_code}
            documents.append({field_name: fields[field_name], "metadata": metadata | {"title": page.title}})
    path.write_text(json.dumps({"status": "completed", "data": documents}))
    imported_job_id = run_command(f"import {path.as_posix()}").stdout.split()[-1]
    missing_urls = {
        each["metadata"]["sourceURL"] for each in documents if each["metadata"]["statusCode"] == 404
    }
    expected_pairs = {pair for pair in site.list_broken_links()[0] if urldefrag(pair[0]).url in missing_urls}
    return list_link_pairs(read_findings(imported_job_id), "broken_link", site.origin), expected_pairs
