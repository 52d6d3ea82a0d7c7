"""The Firecrawl provider, for the cloud service and self-hosted servers, including 2025 versions."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

from crawlmon.model import (
    Crawl,
    CrawlmonError,
    CrawlRequest,
    Delivery,
    JobKind,
    ProviderError,
    RemoteJob,
    SecretKind,
    Secrets,
    WebhookEvent,
    WebhookTarget,
)
from crawlmon.net.api_client import ApiClient
from crawlmon.providers import signatures
from crawlmon.providers.base import (
    DiscoveryResult,
    HttpProvider,
    PollResult,
    SecretField,
    build_token_webhook,
)
from crawlmon.providers.capabilities import (
    ChargesCredits,
    SupportsCancel,
    SupportsDiscovery,
    SupportsPageWait,
    SupportsStart,
    SupportsWebhooks,
)
from crawlmon.providers.firecrawl import jobs, kind_detection, monitors, options, polling, webhooks
from crawlmon.utils.formatting import SECONDS_PER_DAY, pluralize

_SIGNATURE_HEADER = "X-Firecrawl-Signature"
_UNSIGNED_HINT = "A self-hosted server signs only if its api service has SELF_HOSTED_WEBHOOK_HMAC_SECRET."


class FirecrawlProvider(
    HttpProvider,
    SupportsPageWait,
    SupportsWebhooks,
    SupportsStart[ApiClient],
    SupportsCancel[ApiClient],
    SupportsDiscovery[ApiClient],
    ChargesCredits[ApiClient],
):
    name = "firecrawl"
    title = "Firecrawl"
    default_api_url = "https://api.firecrawl.dev"
    api_url_hint = "Only for a self-hosted server, such as http://localhost:3002."
    secret_fields = (
        SecretField(
            SecretKind.API_KEY, "API key", "In Firecrawl's dashboard, under API Keys. Starts with fc-."
        ),
        SecretField(
            SecretKind.SIGNING_SECRET,
            "Signing secret",
            "Optional. In the account settings, under Advanced. Once set, every delivery must be signed.",
        ),
        SecretField(
            SecretKind.HOOK_TOKEN,
            "Webhook token",
            "Authenticates deliveries if there is no signing secret. Jobs send it in X-Hook-Token.",
            is_generated=True,
        ),
    )
    webhook_hint = (
        "Jobs that crawlmon starts use this URL automatically. In your own code, add the webhook object."
    )
    no_webhook_hint = (
        "A self-hosted server delivers to a private address only with ALLOW_LOCAL_WEBHOOKS=true, "
        "which must be in the api service's environment in the compose file, not only in .env."
    )
    delivers_pages = True
    startable_kinds = frozenset({JobKind.CRAWL, JobKind.BATCH})
    cancellable_kinds = frozenset({JobKind.CRAWL, JobKind.BATCH, JobKind.AGENT})
    supports_path_filters = True
    formats = ("markdown", "html", "rawHtml", "links", "summary", "screenshot", "json")
    crawl_options_type = options.FirecrawlOptions

    def verify_delivery(self, delivery: Delivery, secrets: Secrets) -> None:
        if secret := secrets.signing_secret:
            signature = signatures.require_header(delivery, _SIGNATURE_HEADER, secret, _UNSIGNED_HINT)
            signatures.verify_sha256(signature, secret, delivery.body)
        else:
            signatures.verify_token(delivery, secrets.hook_token)

    def sign_payload(self, body: bytes, secret: str, now: float) -> tuple[dict[str, str], bytes]:
        return {_SIGNATURE_HEADER: f"sha256={signatures.compute_hmac(secret, body)}"}, body

    def parse_delivery(self, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
        return webhooks.parse_event(body)

    def poll_job(self, api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
        if crawl.kind is JobKind.MONITOR:
            return monitors.poll_check(api, crawl)
        if kind_detection.is_kind_unknown(crawl):
            return kind_detection.poll_and_detect_kind(api, crawl)
        if crawl.kind.has_pages:
            return polling.poll_pages(api, crawl)
        return polling.poll_job_result(api, crawl)

    def get_expiry_time(self, crawl: Crawl) -> float | None:
        # The response's `expiresAt` is not used, because it advances on every request.
        if crawl.ended_at and crawl.kind is not JobKind.MONITOR:
            return crawl.ended_at + SECONDS_PER_DAY
        return None

    def parse_job_reference(self, reference: str) -> RemoteJob:
        return jobs.parse_status_url(reference) or super().parse_job_reference(reference)

    def build_webhook_options(self, webhook: WebhookTarget) -> dict[str, Any]:
        return {"webhook": build_token_webhook(webhook)}

    async def check_connection(self, api: ApiClient) -> str:
        active_crawls = await jobs.list_active_crawls(api)
        message = f"Connected: {pluralize(len(active_crawls), 'crawl')} running"
        remaining_credits = await jobs.fetch_remaining_credits(api)
        if remaining_credits is None:
            return f"{message}."
        return f"{message}, {pluralize(remaining_credits, 'credit')} left."

    async def discover_jobs(self, api: ApiClient) -> DiscoveryResult:
        return DiscoveryResult([*await jobs.list_active_crawls(api), *await jobs.list_recent_jobs(api)])

    def validate_path_pattern(self, pattern: str) -> None:
        options.validate_path_pattern(pattern)

    def validate_request(self, request: CrawlRequest) -> None:
        options.validate_formats(request)

    def estimate_page_credits(self, request: CrawlRequest) -> int:
        return options.estimate_page_credits(request)

    async def fetch_credit_balance(self, api: ApiClient) -> int | None:
        return await jobs.fetch_remaining_credits(api)

    async def start_job(
        self, api: ApiClient, request: CrawlRequest, webhook: WebhookTarget | None
    ) -> RemoteJob:
        return await jobs.start_job(api, request, webhook)

    def build_wait_options(self, request: CrawlRequest, wait_seconds: float) -> dict[str, Any]:
        wait_milliseconds = round(1000 * wait_seconds)
        wait_options = {"scrapeOptions.waitFor": wait_milliseconds}
        # The timeout includes the wait, and must be at least twice as long.
        if timeout := request.provider_options.get("scrapeOptions", {}).get("timeout"):
            wait_options["scrapeOptions.timeout"] = max(timeout, wait_milliseconds) + wait_milliseconds
        return wait_options

    async def cancel_job(self, api: ApiClient, crawl: Crawl) -> None:
        try:
            await api.send_request("DELETE", polling.build_job_route(crawl))
        except ProviderError as error:
            if error.status_code == 409:
                raise CrawlmonError("The job has already ended.") from error
            raise
