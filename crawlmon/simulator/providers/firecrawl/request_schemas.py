"""Schemas of Firecrawl's request bodies. Like the real API, they reject unknown keys."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from crawlmon.simulator.routing import HeaderName, HeaderValue, WebUrl
from crawlmon.simulator.webhook_sender import SimulatedWebhook

_PositiveInt = Annotated[int, Meta(gt=0)]
_FORMAT_NAMES = """markdown summary html rawHtml rawBase64 links images screenshot json changeTracking
attributes branding product menu audio video question highlights"""


class _StrictBody(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    pass


class _WebhookBody(_StrictBody, kw_only=True):
    url: WebUrl
    headers: dict[HeaderName, HeaderValue] = {}
    metadata: dict[str, str] = {}
    events: list[Literal["started", "page", "completed", "failed"]] = []

    def __post_init__(self) -> None:
        if "x-firecrawl-signature" in map(str.lower, self.headers):
            raise ValueError("The header X-Firecrawl-Signature is not allowed")


type _WebhookOption = WebUrl | _WebhookBody | None


def build_webhook(option: str | _WebhookBody | None) -> SimulatedWebhook | None:
    if isinstance(option, _WebhookBody):
        return SimulatedWebhook(
            option.url, headers=option.headers, metadata=option.metadata, events=option.events
        )
    return SimulatedWebhook(option) if option else None


class ScrapeOptions(_StrictBody, kw_only=True):
    formats: list[str | dict[str, Any]] = msgspec.field(default_factory=lambda: ["markdown"])
    only_main_content: bool = True
    only_clean_content: bool = False
    include_tags: list[str] = []
    exclude_tags: list[str] = []
    headers: dict[str, str] = {}
    wait_for: Annotated[int, Meta(ge=0, le=60_000)] = 0
    timeout: Annotated[int, Meta(ge=1000)] | None = None
    max_age: Annotated[int, Meta(ge=0)] | None = None
    min_age: Annotated[int, Meta(ge=0)] = 0
    mobile: bool = False
    proxy: Literal["basic", "stealth", "enhanced", "auto"] = "auto"
    actions: list[dict[str, Any]] = []
    location: dict[str, Any] = {}
    parsers: list[str | dict[str, Any]] = []
    skip_tls_verification: bool = True
    remove_base64_images: bool = True
    fast_mode: bool = False
    block_ads: bool = True
    store_in_cache: bool = True
    lockdown: bool = False
    profile: dict[str, Any] = {}
    redact_pii: bool | dict[str, Any] = msgspec.field(default=False, name="redactPII")
    threat_protection: dict[str, Any] = {}
    audit_metadata: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if unknown_formats := set(self.get_format_names()) - set(_FORMAT_NAMES.split()):
            raise ValueError(f"Unknown format {min(unknown_formats)!r}")
        if self.timeout and 2 * self.wait_for > self.timeout:
            raise ValueError("waitFor must not exceed half of timeout")

    def find_format(self, name: str) -> dict[str, Any] | None:
        """Return the settings of the format `name`, or None if it is not requested."""
        for format_name, format_option in zip(self.get_format_names(), self.formats, strict=True):
            if format_name == name:
                return format_option if isinstance(format_option, dict) else {}
        return None

    def get_format_names(self) -> list[str]:
        return [
            format_option if isinstance(format_option, str) else str(format_option.get("type"))
            for format_option in self.formats
        ]


class CrawlBody(_StrictBody, kw_only=True):
    url: str
    origin: str = "api"
    integration: str | None = None
    limit: _PositiveInt | None = None
    include_paths: list[str] = []
    exclude_paths: list[str] = []
    max_discovery_depth: Annotated[int, Meta(ge=0)] | None = None
    max_concurrency: _PositiveInt | None = None
    crawl_entire_domain: bool = False
    robots_user_agent: str = ""
    prompt: str = ""
    zero_data_retention: bool = False
    webhook: _WebhookOption = None
    sitemap: Literal["include", "skip", "only"] = "include"
    allow_external_links: bool = False
    allow_subdomains: bool = False
    ignore_query_parameters: bool = False
    ignore_robots_txt: bool = False
    regex_on_full_url: bool = msgspec.field(default=False, name="regexOnFullURL")
    deduplicate_similar_urls: bool = msgspec.field(default=True, name="deduplicateSimilarURLs")
    delay: Annotated[float, Meta(gt=0, le=60)] | None = None
    scrape_options: ScrapeOptions = msgspec.field(default_factory=ScrapeOptions)


class BatchBody(ScrapeOptions, kw_only=True):
    urls: Annotated[list[str], Meta(min_length=1)]
    webhook: _WebhookOption = None
    append_to_id: str | None = None
    ignore_invalid_urls: bool = msgspec.field(default=True, name="ignoreInvalidURLs")
    max_concurrency: _PositiveInt | None = None
    zero_data_retention: bool = False
    origin: str = "api"
    integration: str | None = None
