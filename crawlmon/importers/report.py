"""The result of an import, and its messages."""

from msgspec import Struct

from crawlmon.utils.formatting import pluralize


class ImportOmissions(Struct, kw_only=True):
    """Counts of what the input lacks, or what was not imported from it."""

    no_url_count: int = 0
    no_status_count: int = 0
    no_content_count: int = 0
    truncated_count: int = 0
    link_count: int = 0
    queued_count: int = 0
    skipped_file_count: int = 0

    @property
    def messages(self) -> list[str]:
        templates = (
            (self.no_url_count, "page", "The input has no URL for {}."),
            (self.no_status_count, "page", "The input has no HTTP status for {}."),
            (self.no_content_count, "page", "The input has no text for {}."),
            (self.truncated_count, "page", "The spreadsheet has truncated cells for {}."),
            (self.link_count, "result", "Skipped {} with a URL but no content."),
            (self.queued_count, "queued URL", "Skipped {}."),
            (self.skipped_file_count, "file", "Skipped {} of another type."),
        )
        return [template.format(pluralize(count, noun)) for count, noun, template in templates if count]


class ImportReport(Struct, kw_only=True):
    crawl_id: int
    job_id: str
    page_count: int
    added_count: int
    duplicate_count: int  # Documents skipped because they repeat an earlier document and its scrape id.
    failure_count: int  # URLs that the input reports as failed or skipped.
    omissions: ImportOmissions
    reconciled: bool
    missing_count: int | None
    warning: str

    @property
    def messages(self) -> list[str]:
        if self.added_count < self.page_count:
            pages = pluralize(self.page_count, "page")
            messages = [f"Added {self.added_count:,} of {pages}: this crawl was imported before."]
        else:
            messages = [f"Imported {pluralize(self.added_count, 'page')}."]
        if self.duplicate_count:
            messages.append(f"Skipped {pluralize(self.duplicate_count, 'duplicate document')}.")
        if self.failure_count:
            messages.append(f"Recorded {pluralize(self.failure_count, 'URL')} as failed or skipped.")
        messages += self.omissions.messages
        if self.warning:
            messages.append(self.warning)
        if self.reconciled:
            messages.append("The crawl is reconciled: no page is missing.")
        elif self.missing_count:
            pages = pluralize(self.missing_count, "page")
            messages.append(f"The crawl is not reconciled: {pages} missing from the file.")
        else:
            messages.append("The crawl is not reconciled: the file does not confirm that it has every page.")
        return messages
