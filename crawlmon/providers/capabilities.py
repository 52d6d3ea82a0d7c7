"""Optional provider interfaces. A provider inherits those it supports, and callers test with isinstance."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from crawlmon.model import (
    Crawl,
    CrawlRequest,
    Delivery,
    JobKind,
    Options,
    RemoteJob,
    Secrets,
    WebhookEvent,
    WebhookTarget,
)
from crawlmon.providers.base import DiscoveryResult, Provider, ProviderClient
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.url_paths import compile_path_pattern


class SupportsWebhooks(ABC):
    webhook_hint: ClassVar[str]  # Tells the user where to configure the webhook URL.
    no_webhook_hint: ClassVar[str] = ""  # Displayed if polling returns pages but no delivery has arrived.
    delivers_pages: ClassVar[bool] = False  # If False, deliveries only trigger a poll.
    requires_https: ClassVar[bool] = False
    # Set if the API reports no job status, so that only one of these events can end a job.
    required_terminal_events: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def verify_delivery(self, delivery: Delivery, secrets: Secrets) -> None:
        """Raise `VerificationError` unless `delivery` was authentic at its `received_at` time."""

    @abstractmethod
    def parse_delivery(self, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
        """Parse `body`, or raise ValueError. An unknown event type gives an event with no updates."""

    @abstractmethod
    def sign_payload(self, body: bytes, secret: str, now: float) -> tuple[dict[str, str], bytes]:
        """Return the headers and body that the provider would send, for replay to the user's handler."""

    def build_webhook_options(self, webhook: WebhookTarget) -> dict[str, Any] | None:
        """Return the request fields that make a job deliver to `webhook`, or None if there are none."""
        return None


class SupportsTestDelivery[ClientT: ProviderClient](Provider[ClientT]):
    @abstractmethod
    async def send_test_delivery(self, client: ClientT, webhook: WebhookTarget, /) -> None: ...


class SupportsStart[ClientT: ProviderClient](Provider[ClientT]):
    startable_kinds: ClassVar[frozenset[JobKind]]
    crawl_options_type: ClassVar[type[Options]] = Options  # Declares `CrawlRequest.provider_options`.
    supports_path_filters: ClassVar[bool] = False
    path_pattern_help: ClassVar[str] = "Regular expressions, not globs, that may match any part of the path."
    path_pattern_examples: ClassVar[tuple[str, str]] = ("^/docs/", "^/blog/")  # To include, and to exclude.
    formats: ClassVar[tuple[str, ...]] = ("markdown",)
    max_page_limit: ClassVar[int | None] = None

    @abstractmethod
    async def start_job(
        self, client: ClientT, request: CrawlRequest, webhook: WebhookTarget | None, /
    ) -> RemoteJob:
        """Start a job. The request is never retried, because a retry could spend the credits twice."""

    def validate_path_pattern(self, pattern: str) -> None:
        """Raise CrawlmonError if the provider would reject or ignore this include or exclude pattern."""
        compile_path_pattern(pattern)

    def convert_pattern_to_regex(self, pattern: str) -> str:
        """Return a regular expression that `re.search` finds in what the path pattern matches."""
        return pattern

    def validate_request(self, request: CrawlRequest) -> None:
        """Raise CrawlmonError if the individually valid settings of `request` conflict."""

    def deduct_job_cost(self, request: CrawlRequest, crawl: Crawl) -> CrawlRequest:
        """Return `request` with its cost cap lowered by the cost of `crawl`, so that both jobs share the cap.

        Raise CrawlmonError if nothing remains.
        """
        return request


class ChargesCredits[ClientT: ProviderClient](Provider[ClientT]):
    @abstractmethod
    def estimate_page_credits(self, request: CrawlRequest) -> int:
        """Return the price of one HTML page of the validated `request`."""

    @abstractmethod
    async def fetch_credit_balance(self, client: ClientT, /) -> int | None:
        """Return the remaining credits, or None if the server does not report them."""


class SupportsCancel[ClientT: ProviderClient](Provider[ClientT]):
    cancellable_kinds: ClassVar[frozenset[JobKind]]

    @abstractmethod
    async def cancel_job(self, client: ClientT, crawl: Crawl, /) -> None: ...


class SupportsDiscovery[ClientT: ProviderClient](Provider[ClientT]):
    @abstractmethod
    async def discover_jobs(self, client: ClientT, /) -> DiscoveryResult:
        """List the account's jobs, including those that crawlmon did not start."""


class SupportsPageWait(ABC):
    @abstractmethod
    def build_wait_options(self, request: CrawlRequest, wait_seconds: float) -> dict[str, Any]:
        """Return the options, by dotted key, that give each page of `request` `wait_seconds` to render."""


class RunsLocally(ABC):
    """Jobs run on this computer, and only while an engine or a waiting command polls them."""

    @abstractmethod
    def set_secret_store(self, client: Any, secret_store: SecretStore) -> None:
        """Make `client` read the header values of its jobs from `secret_store`."""

    @abstractmethod
    def has_process_finished(self, client: Any, crawl: Crawl) -> bool:
        """Return whether the job's process has exited normally since the last poll. Must not block."""

    @abstractmethod
    def delete_job_files(self, data_directory: DataDirectory, crawl: Crawl) -> None:
        """Called when `crawl` is reconciled or deleted. Stops the job if it is still running."""


def can_start(provider: Provider[Any], kind: JobKind) -> bool:
    return isinstance(provider, SupportsStart) and kind in provider.startable_kinds


def can_cancel(provider: Provider[Any], kind: JobKind) -> bool:
    return isinstance(provider, SupportsCancel) and kind in provider.cancellable_kinds


def get_required_terminal_events(provider: Provider[Any]) -> tuple[str, ...]:
    return provider.required_terminal_events if isinstance(provider, SupportsWebhooks) else ()


def has_page_webhooks(provider: Provider[Any]) -> bool:
    return isinstance(provider, SupportsWebhooks) and provider.delivers_pages
