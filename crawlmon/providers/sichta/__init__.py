"""The Sichta provider. It has no API: each webhook has a file manifest and a bundle URL valid for 24 h."""

import base64
import time
from collections.abc import AsyncGenerator, Mapping
from urllib.parse import quote

import msgspec

from crawlmon.model import (
    Crawl,
    Delivery,
    JobKind,
    JobStatus,
    PageUpdate,
    PollErrorCode,
    ProgressUpdate,
    ProviderError,
    SecretKind,
    Secrets,
    WebhookEvent,
)
from crawlmon.net.api_client import ApiClient
from crawlmon.providers import signatures
from crawlmon.providers.base import HttpProvider, PollResult, SecretField
from crawlmon.providers.capabilities import SupportsWebhooks
from crawlmon.providers.sichta.bundles import ManifestEntry, extract_bundle
from crawlmon.utils.formatting import SECONDS_PER_DAY
from crawlmon.utils.lenient_json import parse_timestamp
from crawlmon.utils.urls import get_origin

_SIGNATURE_HEADER = "Sichta-Signature"


class _EventHeader(msgspec.Struct):
    event: str


class _Site(msgspec.Struct):
    hostname: str


class _FileSet(msgspec.Struct, rename="camel"):
    number: int
    files: list[ManifestEntry]
    created_at: str | None = None


class _Envelope(_EventHeader, rename="camel"):
    site: _Site
    artifact_set: _FileSet
    download_url: str | None = None


class SichtaProvider(HttpProvider, SupportsWebhooks):
    name = "sichta"
    title = "Sichta"
    default_api_url = "https://web.sichta.gigliotti.software"
    api_url_label = "Bundle origin"
    api_url_hint = "Bundles are downloaded only from this origin. Leave it empty for Sichta's default."
    secret_fields = (
        SecretField(
            SecretKind.SIGNING_SECRET,
            "Signing secret",
            "Shown once, when you save the webhook URL under your site → Channel → Webhook.",
            is_required=True,
        ),
    )
    webhook_hint = "Save it under your site → Channel → Webhook. Saving again generates a new signing secret."
    requires_https = True
    can_attach = False

    def verify_delivery(self, delivery: Delivery, secrets: Secrets) -> None:
        signatures.verify_timestamped(delivery, _SIGNATURE_HEADER, secrets.signing_secret)

    def sign_payload(self, body: bytes, secret: str, now: float) -> tuple[dict[str, str], bytes]:
        return {_SIGNATURE_HEADER: signatures.sign_timestamped(body, secret, now)}, body

    def parse_delivery(self, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
        if (event_type := msgspec.json.decode(body, type=_EventHeader).event) != "artifact_set.created":
            return WebhookEvent(event_type)
        envelope = msgspec.json.decode(body, type=_Envelope)
        hostname = envelope.site.hostname
        file_set = envelope.artifact_set
        files = list({entry.path: entry for entry in file_set.files}.values())
        progress = ProgressUpdate(
            status=JobStatus.COMPLETED,
            reported_page_count=len(files),
            start_url=f"https://{hostname}",
            scope=hostname,  # Every file set covers the entire site.
            sequence_number=file_set.number,
            started_at=parse_timestamp(file_set.created_at),
            ended_at=parse_timestamp(file_set.created_at),
            provider_data={"files": msgspec.to_builtins(files), "download_url": envelope.download_url or ""},
        )
        job_id = f"{hostname}-{file_set.number}"
        return WebhookEvent(event_type, key=job_id, job_id=job_id, kind=JobKind.FILE_SET, updates=[progress])

    async def poll_job(self, api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
        import asyncio  # Slow to import.

        if crawl.missing_count:
            manifest = msgspec.convert(crawl.provider_data["files"], list[ManifestEntry])
            bundle = await self._download_bundle(api, crawl)
            extracted_files, error_messages = await asyncio.to_thread(extract_bundle, bundle, manifest)
            for entry, content in extracted_files:
                yield _build_poll_result(crawl.start_url, entry, content)
            if error_messages:
                raise api.build_parse_error(" ".join(error_messages), bundle)
        yield PollResult(is_final=True)

    def get_expiry_time(self, crawl: Crawl) -> float | None:
        return crawl.ended_at and crawl.ended_at + SECONDS_PER_DAY

    def normalize_api_url(self, user_input: str) -> str:
        origin = get_origin(super().normalize_api_url(user_input))
        return "" if origin == self.default_api_url else origin

    async def _download_bundle(self, api: ApiClient, crawl: Crawl) -> bytes:
        if not crawl.provider_data["download_url"]:
            raise ProviderError(PollErrorCode.INCOMPLETE_LISTING, "Sichta's delivery has no bundle URL.")
        try:
            return await api.download_signed_url(crawl.provider_data["download_url"])
        except ProviderError as error:
            is_url_invalid = error.status_code in (401, 403, 404, 410)
            if is_url_invalid or time.time() > (self.get_expiry_time(crawl) or 0):
                message = (
                    "The bundle URL is no longer valid. The file set can still be downloaded in Sichta's app."
                )
                raise ProviderError(PollErrorCode.NOT_FOUND, message) from error
            raise


def _build_poll_result(site_url: str, entry: ManifestEntry, content: bytes) -> PollResult:
    try:
        body = {"markdown": content.decode()}
    except UnicodeDecodeError:
        body = {"base64": base64.b64encode(content).decode()}
    metadata = msgspec.to_builtins(entry)
    raw = msgspec.json.encode(metadata | body | {"metadata": metadata})
    url = f"{site_url}/{quote(entry.path.lstrip('/'))}"
    return PollResult(raw, [PageUpdate(entry.path, url, 0, len(raw), title=entry.path)])
