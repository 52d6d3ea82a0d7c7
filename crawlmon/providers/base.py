"""The interface that every provider implements. `capabilities` has the optional interfaces."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from typing import Any, ClassVar, Protocol
from urllib.parse import urlsplit

from msgspec import Struct

from crawlmon.model import (
    Crawl,
    Options,
    RemoteJob,
    SecretKind,
    Secrets,
    Source,
    UndeliveredWebhook,
    Update,
    WebhookTarget,
)
from crawlmon.net.api_client import ApiClient
from crawlmon.utils.urls import normalize_url
from crawlmon.utils.user_input import extract_job_id


class SecretField(Struct, frozen=True):
    kind: SecretKind
    label: str
    hint: str  # Tells the user where to find the value.
    is_required: bool = False  # The source does not work without it, but it can be added later.
    is_generated: bool = False  # A random value is generated if the user provides none.


class PollResult(Struct):
    """Updates parsed from one API response. `cursor` and `updates` are committed in one transaction."""

    raw: bytes = b""
    updates: list[Update] = []
    cursor: dict[str, Any] | None = None
    # True if the job has ended, its page count is final, and all its pages and failures have been listed.
    is_final: bool = False
    # `cursor` cannot advance past this response, so the next poll downloads it again.
    will_refetch: bool = False
    # `cursor` records the offsets of omitted rows, so a retry need not restart the listing.
    has_missing_ranges: bool = False
    # In a final result of a provider that counts no pages: how many URLs must have a page or a failure.
    url_count: int | None = None


class DiscoveryResult(Struct):
    jobs: list[RemoteJob] = []
    undelivered_webhooks: list[UndeliveredWebhook] = []


class ProviderClient(Protocol):
    """The connection state that all crawls of one source share."""

    @property
    def rate_limited_until(self) -> float: ...

    def clear_auth_error(self) -> None: ...

    async def aclose(self) -> None: ...


class Provider[ClientT: ProviderClient](ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    default_api_url: ClassVar[str] = ""
    api_url_label: ClassVar[str] = "API URL"
    api_url_hint: ClassVar[str]
    secret_fields: ClassVar[tuple[SecretField, ...]]
    source_options_type: ClassVar[type[Options]] = Options  # Declares the keys of `Source.options`.
    can_attach: ClassVar[bool] = True
    can_send_screenshots: ClassVar[bool] = True  # If False, its pages are not scanned for their links.
    reports_cancellation_as_failure: ClassVar[bool] = False  # FAILED without an error can be either.

    @abstractmethod
    def create_client(self, source: Source, secrets: Secrets) -> ClientT:
        """Create a client without any I/O. The caller closes it."""

    @abstractmethod
    def poll_job(self, client: ClientT, crawl: Crawl, /) -> AsyncGenerator[PollResult]:
        """Run one bounded poll from `crawl.poll_state.cursor`. Raises `ProviderError`."""

    async def check_connection(self, client: ClientT, /) -> str:
        """Test the API URL and key without spending credits, and return a status message.

        Raises `ProviderError`.
        """
        return (
            f"{self.title} has no API route for a connection test. Check that the first delivery is accepted."
        )

    def get_expiry_time(self, crawl: Crawl) -> float | None:
        """Return the latest time at which the provider deletes the crawl's pages, or None if unknown."""
        return None

    def normalize_api_url(self, user_input: str) -> str:
        """Return the base URL to store for `user_input`, or "" if it equals `default_api_url`."""
        if not user_input.strip():
            return ""
        parts = urlsplit(normalize_url(user_input))
        base_url = f"{parts.scheme}://{parts.netloc}{re.sub(r'((/api)?/v\d(/.*)?|/+)$', '', parts.path)}"
        return "" if base_url == self.default_api_url else base_url

    def parse_job_reference(self, reference: str) -> RemoteJob:
        """Return the job that `reference` (an id or a status URL) names, or one with an empty id."""
        return RemoteJob(extract_job_id(reference))


class HttpProvider(Provider[ApiClient]):
    """A provider with an HTTP API that takes the API key as a bearer token."""

    def create_client(self, source: Source, secrets: Secrets) -> ApiClient:
        return ApiClient(source, secrets, self.default_api_url)


def build_token_webhook(webhook: WebhookTarget, label: str = "") -> dict[str, Any]:
    """Build the `webhook` request object that Firecrawl and Wayfern both accept."""
    metadata = {"receiver": "crawlmon"}
    if label:
        metadata["label"] = label
    return {
        "url": webhook.url,
        "headers": {"X-Hook-Token": webhook.token} if webhook.token else {},
        "metadata": metadata,
    }


def hash_scope(*settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
