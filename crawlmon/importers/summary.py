"""What an imported file states about its crawl, and what it contains besides documents."""

from msgspec import Struct

from crawlmon.importers.fingerprint import JsonObject
from crawlmon.utils.formatting import SECONDS_PER_DAY
from crawlmon.utils.lenient_json import coerce_count, coerce_str, parse_timestamp


class InputSummary(Struct):
    statuses: set[str] = set()
    reported_page_count: int | None = None
    finished_url_count: int | None = None  # Cloudflare's count, which includes failed URLs.
    credits_used: int | None = None
    error_message: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    job_id: str = ""
    link_count: int = 0  # Results that have a URL and no content, as in a map or a search.
    skipped_file_count: int = 0

    def record_response(self, response: JsonObject) -> None:
        """Merge the fields of `response`: an API response or a webhook body, without its documents."""
        event_name = coerce_str(response.get("type")).rpartition(".")[2]
        status = coerce_str(response.get("status")).strip().lower()
        if not status and event_name in ("completed", "failed"):
            status = event_name
        if status:
            self.statuses.add(
                "cancelled" if status.startswith("cancel") else status.replace("errored", "failed")
            )
        completed_count = coerce_count(response.get("completed", response.get("current")))
        if completed_count is not None:
            self.reported_page_count = max(completed_count, self.reported_page_count or 0)
        if (finished_count := coerce_count(response.get("finished"))) is not None:
            self.finished_url_count = max(finished_count, self.finished_url_count or 0)
        self.credits_used = (
            coerce_count(response.get("creditsUsed", response.get("credits_used"))) or self.credits_used
        )
        if event_name != "page":
            self.error_message = coerce_str(response.get("error")) or self.error_message
        self.job_id = (
            coerce_str(response.get("jobId") or response.get("id") or response.get("result")) or self.job_id
        )
        # `expiresAt` is always one day after the request, so it gives the time when the dump was saved.
        expires_at = _get_timestamp(response, "expires")
        self.ended_at = (
            _get_timestamp(response, "completed")
            or self.ended_at
            or (expires_at and expires_at - SECONDS_PER_DAY)
        )
        self.started_at = _get_timestamp(response, "created") or self.started_at or self.ended_at


def _get_timestamp(response: JsonObject, key_prefix: str) -> float | None:
    return parse_timestamp(response.get(f"{key_prefix}At") or response.get(f"{key_prefix}_at"))
