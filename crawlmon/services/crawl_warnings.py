"""The sentences that end a crawl's summary: its failed URLs, and warnings about its job and webhooks."""

from crawlmon.model import Crawl, PageOrigin
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import (
    SupportsWebhooks,
)
from crawlmon.utils.formatting import pluralize


def list_failure_messages(crawl: Crawl) -> list[str]:
    url_counts = {
        "failed": crawl.failure_count,
        "skipped": crawl.skipped_count,
        "cancelled": crawl.cancelled_count,
    }
    phrases = [f"{pluralize(count, 'URL')} {outcome}" for outcome, count in url_counts.items() if count]
    messages = [f"{', '.join(phrases)}."] if phrases else []
    if (result := crawl.retry_state.last_result) and not crawl.is_retry_pending:
        recovered_text = (
            f"{result.added_count + result.replaced_count:,} of {pluralize(result.url_count, 'URL')}"
        )
        messages.append(f"The last retry recovered {recovered_text}. {result.error[:400]}".strip())
    return messages


def list_warnings(crawl: Crawl, skipped_sequence_numbers: range, rejection_reason: str | None) -> list[str]:
    provider = PROVIDERS[crawl.provider]
    title = provider.title
    warnings = [
        f"{title} reports: {message[:400].rstrip('.')}."
        for message in (crawl.error, crawl.warning)
        if message
    ]
    if crawl.is_record_rebuilt and not crawl.reconciled:
        warnings.append("The crawl's record was damaged, and was rebuilt from its pages.")
    if crawl.is_marked_ended:
        warnings.append(f"You marked the job as ended; {title} has not confirmed that.")
    if skipped_sequence_numbers:
        first, last = skipped_sequence_numbers[0], skipped_sequence_numbers[-1]
        sets_text = f"Set {first}" if first == last else f"Sets {first} to {last}"
        warnings.append(f"{sets_text} never arrived; check the {title} app.")
    if rejection_reason:
        warnings.append(
            f"crawlmon rejected deliveries to source {crawl.source!r} during this job. {rejection_reason} "
            "They are verified again when the source's secret changes."
        )
    elif crawl.page_counts_by_origin.get(PageOrigin.RECOVERED) and not crawl.delivery_count:
        hint = provider.no_webhook_hint if isinstance(provider, SupportsWebhooks) else ""
        warnings.append(f"No webhook was received, so every page was polled. {hint}".strip())
    return warnings
