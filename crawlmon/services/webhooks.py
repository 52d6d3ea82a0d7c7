"""The webhook URL of a source, and whether its provider can reach it."""

import json
import time
from http import HTTPStatus

from msgspec import Struct

from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import (
    CrawlmonError,
    EngineStatus,
    ProviderError,
    Reachability,
    Secrets,
    Settings,
    Source,
    WebhookTarget,
)
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsTestDelivery, SupportsWebhooks
from crawlmon.services import ingress
from crawlmon.services.sources import open_client
from crawlmon.store import Store
from crawlmon.utils.urls import is_loopback, is_private


class WebhookEndpoint(Struct, frozen=True):
    url: str  # The public URL if there is one, otherwise the local URL.
    unreachable_reason: str = ""  # Empty if the provider can reach `url`.


def get_webhook_endpoint(store: Store, source: Source) -> WebhookEndpoint:
    provider = PROVIDERS[source.provider]
    settings = store.key_values.get(Settings)
    is_running = is_engine_running(store.data_directory)
    engine_status = store.key_values.get(EngineStatus) if is_running else EngineStatus()
    ingress_status = ingress.get_status(store)
    local_url = engine_status.local_url or EngineStatus(host=settings.host, port=settings.port).local_url
    url = f"{ingress_status.url or local_url}{source.webhook_path}"
    sender_url = source.api_url or provider.default_api_url or "https://hosted.example"

    if not isinstance(provider, SupportsWebhooks):
        unreachable_reason = f"{provider.title} sends no webhooks."
    elif is_loopback(url) and not is_loopback(sender_url):
        unreachable_reason = (
            f"{provider.title} cannot reach this computer until you configure a webhook endpoint."
        )
    elif is_private(url) and not is_private(sender_url):
        unreachable_reason = f"{provider.title} cannot reach a private address."
    elif provider.requires_https and not url.startswith("https:"):
        unreachable_reason = f"{provider.title} delivers only to https URLs."
    elif engine_status.port is None:
        unreachable_reason = (
            engine_status.error_message
            or "crawlmon is not listening: open its window, or run `crawlmon serve`."
        )
    elif ingress_status.url and ingress_status.reachability is not Reachability.REACHABLE:
        unreachable_reason = ingress_status.error_message or "The public URL is still being checked."
    else:
        unreachable_reason = ""
    return WebhookEndpoint(url, unreachable_reason)


def get_webhook_hint(source: Source) -> str:
    """Tell the user where to configure the webhook URL of `source`."""
    provider = PROVIDERS[source.provider]
    return provider.webhook_hint if isinstance(provider, SupportsWebhooks) else ""


def build_webhook_target(url: str, secrets: Secrets) -> WebhookTarget | None:
    """Return None if `secrets` has neither a hook token nor a signing secret to verify deliveries."""
    if not (secrets.hook_token or secrets.signing_secret):
        return None
    return WebhookTarget(url, secrets.hook_token, secrets.signing_secret)


def format_webhook_options(url: str, source: Source, secrets: Secrets) -> str | None:
    """Return the webhook JSON for a user's own job request. It contains a secret: never log it."""
    webhook = WebhookTarget(url, secrets.hook_token, secrets.signing_secret)
    provider = PROVIDERS[source.provider]
    options = provider.build_webhook_options(webhook) if isinstance(provider, SupportsWebhooks) else None
    return json.dumps(options, indent=2) if options else None


async def send_test_delivery(store: Store, source: Source, secrets: Secrets) -> None:
    """Ask the provider to send a test delivery, and wait for it to arrive."""
    provider = PROVIDERS[source.provider]
    if not isinstance(provider, SupportsTestDelivery):
        raise CrawlmonError(f"{provider.title} cannot send a test delivery.")
    endpoint = get_webhook_endpoint(store, source)
    webhook = build_webhook_target(endpoint.url, secrets)
    if endpoint.unreachable_reason or not webhook:
        raise CrawlmonError(endpoint.unreachable_reason or "This source has no signing secret.")
    requested_at = time.time()
    try:
        async with open_client(source, secrets) as client:
            await provider.send_test_delivery(client, webhook)
    except ProviderError as error:
        # The provider relays a failed delivery as a 502 with the cause in its body.
        if error.status_code != HTTPStatus.BAD_GATEWAY or not error.server_message:
            raise
        if reason := store.rejected_deliveries.find_last_reason(source.name, requested_at):
            raise CrawlmonError(f"The test delivery arrived, but crawlmon rejected it. {reason}") from error
        message = f"{provider.title} could not deliver to {webhook.url} ({error.server_message})."
        raise CrawlmonError(message) from error


def clear_rejected_deliveries(store: Store, source_name: str) -> None:
    store.rejected_deliveries.clear(source_name)
