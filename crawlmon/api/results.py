"""The results of `Client`. They are copies, so they do not change when the store does."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True, slots=True, kw_only=True)
class Crawl:
    id: str  # SOURCE/JOB_ID, which the commands accept too.
    name: str
    status: str  # The job's status at the provider.
    reconciled: bool  # The job has ended, and no page is missing.
    health: str | None  # "ok", "warning" or "bad". None until the pages are downloaded and assessed.
    page_count: int
    failure_count: int
    suspect_count: int
    started_at: datetime
    summary: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    name: str
    url: str  # The start URL, or the first URL of a list.
    page_count: int
    revision: int  # Increases when an accepted run adds, changes or removes a page.
    updated_at: datetime | None  # When the last run was accepted.
    is_quarantined: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    status: str  # Only an "accepted" run has updated the snapshot.
    message: str
    crawl_id: str | None
    added_count: int
    changed_count: int
    removed_count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    id: str  # A UUID that is derived from the URL, as in exports.
    url: str
    title: str
    status_code: int | None
    suspect_reason: str | None
    markdown: str = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Chunk:
    id: str  # A UUID that is derived from `page_id`, `headings` and `text`.
    page_id: str
    url: str
    title: str
    headings: tuple[str, ...]
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchHit:
    url: str
    title: str
    snippet: str
    # One of these is set. They are the `site` and `crawl` arguments of `Client.get_page`.
    site: str | None
    crawl_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    kind: str  # "added", "changed" or "removed".
    url: str
    title: str
    revision: int
    changed_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Delta[T]:
    """The writes that bring a copy of a site's snapshot to `revision`."""

    revision: int
    upserts: Iterator[T]  # Can be iterated once, inside the `with` block.
    deleted_ids: list[str]  # Can include ids that the copy never had.


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportResult:
    path: Path
    written_count: int
    has_warnings: bool  # Content is missing, or the crawl is not reconciled and healthy.
    summary: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit:
    finding_counts: dict[str, int]  # By issue, most severe first. Omits issues with no finding.
    is_complete: bool  # If False, the absence of a finding proves nothing.
    notes: tuple[str, ...]  # What was not checked.


@dataclass(frozen=True, slots=True, kw_only=True)
class Referrer:
    url: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    issue: str
    severity: str  # "error", "warning" or "notice".
    url: str  # For a link, its target.
    group: str  # The cause or value that findings share.
    detail: str
    state: str | None  # "new" or "unchanged". None without a previous crawl.
    referrers: tuple[Referrer, ...]
