"""Cloudflare's official client, connected to a simulator."""

import httpx
from cloudflare import Cloudflare


def create_crawl_client(simulator):
    return Cloudflare(
        api_token=simulator.api_key,
        base_url=f"{simulator.origin}/client/v4",
        http_client=httpx.Client(trust_env=False, verify=False),
        max_retries=0,
        _strict_response_validation=True,
    ).browser_rendering.crawl


def list_records(simulator, job_id):
    client = create_crawl_client(simulator)
    result = client.get(job_id, account_id=simulator.account_id)
    records = result.records
    while result.cursor:
        result = client.get(job_id, account_id=simulator.account_id, cursor=int(result.cursor))
        records += result.records
    return records
