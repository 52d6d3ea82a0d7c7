"""End-to-end probe: a request to the public URL that must reach this engine's receiver."""

import asyncio
import ipaddress
import secrets
import socket
from functools import partial
from urllib.parse import urlsplit

from crawlmon.engine.receiver.handler import WebhookHandler
from crawlmon.model import CrawlmonError, ProviderError
from crawlmon.model.crawl import get_host
from crawlmon.net.http_client import create_http_client
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.urls import is_private

_PROBE_TIMEOUT_SECONDS = 15.0


class UnreachableError(CrawlmonError):
    """A probe did not reach the receiver."""


async def probe_endpoint(public_url: str, webhook_handler: WebhookHandler) -> None:
    """Raise UnreachableError unless a request to `public_url` reaches `webhook_handler`.

    HTTP 200 alone is insufficient, because any web server can return it.
    """
    nonce = secrets.token_urlsafe(24)
    host = urlsplit(public_url).netloc
    webhook_handler.pending_probes[nonce] = False
    try:
        status_code = await _fetch_status_code(f"{public_url}/probe/{nonce}")
        was_received = webhook_handler.pending_probes[nonce]
    finally:
        del webhook_handler.pending_probes[nonce]
    if status_code == 200 and was_received:
        return
    if 300 <= status_code < 400:
        reason = "returned a redirect, which webhook senders do not follow"
    elif status_code in (401, 403, 407):
        reason = "requires authentication or denies access"
    elif status_code == 429:
        reason = "has reached its rate limit"
    elif status_code >= 500:
        reason = "cannot forward requests to crawlmon"
    else:
        reason = "responded without reaching this crawlmon instance. It must forward both /hooks/ and /probe/"
    raise UnreachableError(f"{host} {reason} (HTTP {status_code}).")


async def resolves_to_private_address(public_url: str) -> bool:
    """Return whether a public hostname resolves only to private IP addresses, as in a tailnet.

    A successful probe then does not show that `public_url` is reachable from the internet.
    """
    if is_private(public_url):
        return False
    try:
        address_infos = await run_in_thread(partial(socket.getaddrinfo, get_host(public_url), None))
    except OSError:  # Only the HTTP proxy can resolve the hostname.
        return False
    return not any(ipaddress.ip_address(address_info[4][0]).is_global for address_info in address_infos)


async def _fetch_status_code(url: str) -> int:
    import httpx

    host = urlsplit(url).netloc
    try:
        # Loading the CA certificates blocks, so create the client on a thread.
        client = await run_in_thread(partial(create_http_client, url, _PROBE_TIMEOUT_SECONDS))
        # Stream the response, so that its untrusted body is never read.
        async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS), client, client.stream("GET", url) as response:
            return response.status_code
    except ProviderError as proxy_error:
        raise UnreachableError(str(proxy_error)) from None
    except TimeoutError, httpx.TimeoutException:
        raise UnreachableError(f"{host} did not respond within {_PROBE_TIMEOUT_SECONDS:g} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise UnreachableError(f"{host} cannot be reached ({str(error) or 'no response'}).") from None
