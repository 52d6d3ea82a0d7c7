"""Parses the entire input of an import into a temporary file, the spool, before anything is stored."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from crawlmon.importers.documents import ParsedDocument, parse_document
from crawlmon.importers.files import URL_LIST_HINT, iter_records
from crawlmon.importers.fingerprint import JsonObject, compute_fingerprint, encode_json
from crawlmon.importers.report import ImportOmissions
from crawlmon.importers.summary import InputSummary
from crawlmon.model import CrawlmonError, FailureKind, PageFailure, PageUpdate
from crawlmon.store.temp_tables import DiskCounter
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.lenient_json import parse_with_repair
from crawlmon.utils.progress import ProgressCallback

_decode_page = msgspec.json.Decoder(PageUpdate).decode
_decode_failure = msgspec.json.Decoder(PageFailure).decode


class ValidatedImport(Struct):
    summary: InputSummary
    omissions: ImportOmissions
    job_id: str = ""
    page_count: int = 0
    duplicate_count: int = 0
    failure_count: int = 0


def validate_input(path: Path, spool: IO[bytes], on_progress: ProgressCallback) -> ValidatedImport:
    """Write the updates of `path` to `spool`. Raises CrawlmonError if it is invalid or has no page."""
    summary = InputSummary()
    try:
        with closing(DiskCounter()) as counter, closing(iter_records(path, summary, on_progress)) as records:
            writer = _SpoolWriter(spool, counter, summary)
            for record in records:
                if isinstance(record, PageFailure):
                    writer.write_failure(record)
                else:
                    writer.write_document(record)
    except CrawlmonError as error:
        raise CrawlmonError(f"{path} cannot be imported. {error}") from error
    validated = writer.build_result()
    if not validated.page_count:
        raise CrawlmonError(f"{path} has no pages to import. {_explain_no_pages(validated)}".strip())
    if validated.page_count == validated.omissions.no_url_count == validated.omissions.no_content_count:
        raise CrawlmonError(f"{path} cannot be imported. No document has a URL or text under a known key.")
    return validated


def iter_spooled_updates(spool: IO[bytes]) -> Iterator[tuple[PageUpdate | PageFailure, bytes]]:
    """An entry is two lines: the update, and its document. That line is empty for a failure."""
    for line in spool:
        raw_json = spool.readline()
        yield (
            (parse_with_repair(_decode_failure, line) if raw_json == b"\n" else _decode_page(line)),
            raw_json,
        )


class _SpoolWriter:
    def __init__(self, spool: IO[bytes], fingerprint_counter: DiskCounter, summary: InputSummary) -> None:
        self._spool = spool
        self._fingerprint_counter = fingerprint_counter
        self._validated = ValidatedImport(summary, ImportOmissions())
        self._fingerprint_sum = 0  # A sum makes the job id independent of the order of the documents.
        self._finished_failure_count = 0

    def write_document(self, fields: JsonObject) -> None:
        if "raw_html" in fields and not fields.get("rawHtml"):
            fields["rawHtml"] = fields.pop("raw_html")
        fingerprint = compute_fingerprint(fields)
        omissions = self._validated.omissions
        omissions.truncated_count += bool(fields.get("cut")) and "content_hash" in fields
        document = parse_document(fields)
        if isinstance(document.update, PageUpdate):
            self._write_page(document.update, document, fingerprint)
        elif document.update:
            self.write_failure(document.update)
        else:
            omissions.queued_count += 1

    def write_failure(self, failure: PageFailure) -> None:
        self._spool.writelines((encode_json(msgspec.structs.asdict(failure)), b"\n\n"))
        self._validated.failure_count += 1
        self._finished_failure_count += failure.kind is FailureKind.FAILED

    def build_result(self) -> ValidatedImport:
        validated, summary = self._validated, self._validated.summary
        validated.job_id = f"import-{hashlib.sha256(b'%x' % self._fingerprint_sum).hexdigest()[:16]}"
        validated.omissions.link_count = summary.link_count
        validated.omissions.skipped_file_count = summary.skipped_file_count
        if summary.finished_url_count is not None:
            summary.reported_page_count = max(summary.finished_url_count - self._finished_failure_count, 0)
        return validated

    def _write_page(self, page: PageUpdate, document: ParsedDocument, fingerprint: bytes) -> None:
        validated = self._validated
        occurrence = self._fingerprint_counter.add(fingerprint)
        if occurrence > 1 and document.has_scrape_id:
            validated.duplicate_count += 1
            return
        # Identical documents without a scrape id count as separate fetches of the page.
        page.key = f"{fingerprint[:12].hex()} {occurrence}"
        self._spool.writelines((msgspec.json.encode(page), b"\n", document.raw_json, b"\n"))
        self._fingerprint_sum += int.from_bytes(fingerprint)
        validated.page_count += 1
        validated.omissions.no_url_count += not page.url
        validated.omissions.no_status_count += page.status_code is None
        validated.omissions.no_content_count += not document.has_content


def _explain_no_pages(validated: ValidatedImport) -> str:
    summary = validated.summary
    if summary.error_message:
        return f"The file reports this error: {summary.error_message[:300]}"
    if validated.failure_count:
        return f"It has only {pluralize(validated.failure_count, 'failed or skipped URL')}."
    if summary.link_count:
        return f"It has {pluralize(summary.link_count, 'URL')} without content. {URL_LIST_HINT}"
    if summary.job_id:
        job_id = summary.job_id if summary.job_id.replace("-", "").isalnum() else "JOB_ID"
        return f"It only names a job. To download its pages, run `crawlmon attach SOURCE {job_id[:200]}`."
    return ""
