"""Replays stored deliveries to a webhook handler that the user is developing."""

import time
from collections.abc import AsyncIterator, Iterable

from msgspec import Struct

from crawlmon.model import CrawlmonError, SecretKind
from crawlmon.net.http_client import create_http_client
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsWebhooks
from crawlmon.services.context import AppContext
from crawlmon.services.sources import read_secrets
from crawlmon.store.deliveries import DeliveryRow
from crawlmon.utils.lenient_json import JSON_ERRORS
from crawlmon.utils.urls import normalize_url
from crawlmon.utils.user_input import normalize_secret


class ReplayResult(Struct, frozen=True):
    row: DeliveryRow
    is_accepted: bool  # True if the handler returned a 2xx status.
    message: str


async def replay_deliveries(
    context: AppContext, rows: Iterable[DeliveryRow], target_url: str, test_secret: str
) -> AsyncIterator[ReplayResult]:
    """POST each of `rows` to `target_url` in order, re-signed with `test_secret`. Sends no stored header."""
    import httpx

    url = normalize_url(target_url)
    secret = normalize_secret(SecretKind.HOOK_TOKEN, test_secret)
    if not secret:
        raise CrawlmonError("Enter a test secret to sign the deliveries with.")
    for source in context.store.sources.list_all():
        if (await read_secrets(context.secret_store, source)).contains_secret(secret):
            raise CrawlmonError(
                f"The test secret equals a secret of source {source.name}. Use a different value."
            )

    async with create_http_client(url, timeout=10) as client:
        for row in rows:
            delivery = context.store.deliveries.read(row)
            provider = PROVIDERS[context.store.sources.get_provider_name(row.source)]
            if delivery is None or not isinstance(provider, SupportsWebhooks):
                yield ReplayResult(row, False, "The delivery body is no longer stored.")
                continue
            try:
                headers, body = provider.sign_payload(delivery.body, secret, time.time())
            except JSON_ERRORS:
                yield ReplayResult(row, False, "The body is not valid JSON, so it cannot be signed.")
                continue
            headers["Content-Type"] = "application/json"
            try:
                async with client.stream("POST", url, content=body, headers=headers) as response:
                    status_code = response.status_code
            except (httpx.RequestError, httpx.InvalidURL) as error:
                raise CrawlmonError(f"{url} did not respond ({str(error) or 'timed out'}).") from error
            yield ReplayResult(row, 200 <= status_code < 300, f"HTTP {status_code}")
