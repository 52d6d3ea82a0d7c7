"""The result of an export, and its user-facing messages."""

from msgspec import Struct

from crawlmon.export.request import STANDARD_OUTPUT
from crawlmon.model import Health
from crawlmon.pipeline.chunks import ChunkManifest
from crawlmon.pipeline.selection import ExclusionReason
from crawlmon.utils.formatting import pluralize

_EXCLUSION_LABELS = {
    ExclusionReason.NOT_SELECTED: "not in the filter or selection",
    ExclusionReason.OUTSIDE_PATH_PREFIX: "outside the path prefix",
    ExclusionReason.SUSPECT: "suspect",
    ExclusionReason.ERROR_STATUS: "with an error status",
    ExclusionReason.THIN: "thin",
    ExclusionReason.DUPLICATE: "with duplicate content",
    ExclusionReason.UNCHANGED: "unchanged",
    ExclusionReason.REMOVED: "removed from the site",
    ExclusionReason.NO_HTML: "without HTML",
    ExclusionReason.DAMAGED: "damaged in the store",
}


class ExportReport(Struct, frozen=True, kw_only=True):
    output: str = ""
    written_count: int = 0
    unit: str = "page"  # The unit of `written_count`.
    result_count: int = 0
    size_bytes: int = 0
    excluded_counts: dict[ExclusionReason, int] = {}
    no_markdown_count: int = 0
    truncated_count: int = 0  # Rows with a cell longer than MAX_CELL_LENGTH.
    invalid_count: int = 0  # Pages written without content, because their JSON cannot be decoded.
    omitted_field_counts: dict[str, int] = {}  # The page count of each field that the format does not write.
    unsaved_screenshot_count: int = 0
    removed_count: int | None = None  # None unless the export is incremental.
    obsolete_count: int = 0  # The part of `removed_count` whose pages still exist.
    removed_output: str = ""
    not_seen_count: int = 0
    snapshot_revision: int | None = None  # None unless a site's snapshot was exported.
    stale_count: int = 0
    chunk_manifest: ChunkManifest | None = None  # The successor of `ExportRequest.chunk_manifest`.

    # The state of the crawl when the export started.
    is_running: bool = False
    reconciled: bool = False
    missing_count: int | None = None
    failure_count: int = 0
    health: Health | None = None
    suspect_count: int = 0
    limit_reached: bool = False

    @property
    def has_warnings(self) -> bool:
        has_lost_content = self.invalid_count > 0 or self.unsaved_screenshot_count > 0
        return (
            has_lost_content or self.withheld_count > 0 or not self.reconciled or self.health is not Health.OK
        )

    @property
    def messages(self) -> list[str]:
        """The report as sentences. The first states what was written."""
        messages = [self._format_written_items()]
        if self.excluded_counts:
            excluded_pages = pluralize(sum(self.excluded_counts.values()), "page")
            breakdown = ", ".join(
                f"{self.excluded_counts[reason]:,} {_EXCLUSION_LABELS[reason]}"
                for reason in ExclusionReason
                if reason in self.excluded_counts
            )
            messages.append(f"Excluded {excluded_pages}: {breakdown}.")
        if self.no_markdown_count:
            pages = pluralize(self.no_markdown_count, "page")
            messages.append(
                f"{pages} had no Markdown. The raw format has every field that the provider sent."
            )
        messages += self._list_omissions()
        if self.truncated_count:
            rows = pluralize(self.truncated_count, "row")
            messages.append(f'Truncated text to the cell length limit in {rows}; see the column "cut".')
        if self.withheld_count:
            messages.append(
                f"Withheld {pluralize(self.withheld_count, 'suspect page')}, which may replace good text. "
                "Include suspect pages (--include-suspect) to override this."
            )
        if self.removed_count is not None:
            messages.append(self._format_removed_records(self.removed_count))
        if self.not_seen_count:
            urls = pluralize(self.not_seen_count, "URL")
            messages.append(f"Not listed, since they may still exist: {urls} not seen.")
        if self.snapshot_revision is None:
            messages += [self._format_reconciliation_status(), self._format_health()]
        else:
            stale_pages = f" It has {pluralize(self.stale_count, 'stale page')}." if self.stale_count else ""
            messages.append(f"The snapshot is at revision {self.snapshot_revision:,}.{stale_pages}")
        if self.failure_count and self.unit in ("page", "chunk"):
            urls = pluralize(self.failure_count, "URL")
            messages.append(f"{urls} failed to load; see the Failed URLs export (failures).")
        return messages

    @property
    def withheld_count(self) -> int:
        return self.excluded_counts.get(ExclusionReason.SUSPECT, 0)

    def _format_removed_records(self, record_count: int) -> str:
        if self.unit == "chunk":
            return f"Listed {pluralize(record_count, 'id')} to delete in {self.removed_output}."
        message = (
            f"Listed {pluralize(record_count - self.obsolete_count, 'removed page')} in {self.removed_output}"
        )
        if self.obsolete_count:
            ids = pluralize(self.obsolete_count, "obsolete id")
            message += f", and {ids} of pages that have another URL or are excluded by a filter"
        return f"{message}."

    def _format_written_items(self) -> str:
        quantities = []
        if self.written_count or not self.result_count:
            quantities.append(pluralize(self.written_count, self.unit))
        if self.result_count:
            quantities.append(pluralize(self.result_count, "result"))
        output_name = "standard output" if self.output == STANDARD_OUTPUT else self.output
        return f"Wrote {' and '.join(quantities)} to {output_name}."

    def _list_omissions(self) -> list[str]:
        messages = []
        if self.invalid_count:
            pages = pluralize(self.invalid_count, "page")
            messages.append(f"The JSON of {pages} could not be decoded. The raw format has it unparsed.")
        if counts := self.omitted_field_counts:
            fields = ", ".join(f"{name} ({pluralize(count, 'page')})" for name, count in counts.items())
            advice = "The raw format has every field"
            if "screenshot" in counts:
                advice += ", and the screenshots format has the images"
            messages.append(f"This format omits {fields}. {advice}.")
        if self.unsaved_screenshot_count:
            messages.append(
                f"Omitted {pluralize(self.unsaved_screenshot_count, 'screenshot')} with a pending or failed "
                "download. `crawlmon sync JOB_ID` runs pending downloads and reports failures."
            )
        return messages

    def _format_health(self) -> str:
        message = f"Its health is {self.health or 'not known yet'}"
        causes = []
        if self.suspect_count:
            causes.append(pluralize(self.suspect_count, "suspect page"))
        if self.limit_reached:
            causes.append("the page limit was reached")
        if causes:
            return f"{message}: {', and '.join(causes)}."
        return f"{message}: no page is suspect." if self.health is Health.OK else f"{message}."

    def _format_reconciliation_status(self) -> str:
        if self.reconciled:
            return "The crawl is reconciled: no page is missing."
        state = "is still running, so it is not reconciled" if self.is_running else "is not reconciled"
        if self.missing_count:
            return f"The crawl {state}: {pluralize(self.missing_count, 'page')} missing."
        return f"The crawl {state}: pages may be missing."
