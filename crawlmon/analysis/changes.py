"""The result types of a comparison."""

from enum import StrEnum

from msgspec import Struct

from crawlmon.utils.formatting import pluralize


class ChangeType(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    MINOR = "minor"
    SUSPECT = "suspect"
    NOT_SEEN = "not_seen"

    @property
    def label(self) -> str:
        return self.replace("_", " ")


class PageChange(Struct, omit_defaults=True, gc=False):
    """One page in both crawls. The `old_*` or `new_*` fields are None or "" if that crawl lacks the page."""

    url: str  # The URL in the new crawl, if it has the page.
    old_url: str = ""  # Set only if the old crawl has the page under another URL.
    old_id: int | None = None
    new_id: int | None = None
    old_status: int | None = None
    new_status: int | None = None
    old_title: str = ""
    new_title: str = ""
    old_redirect: str = ""
    new_redirect: str = ""
    text_changed: bool = False
    json_changed: bool = False
    redirect_changed: bool = False
    is_minor: bool = False
    added_word_count: int = 0
    removed_word_count: int = 0
    reason: str = ""  # Why the page is classified as removed, suspect or not seen.

    @property
    def differences(self) -> list[str]:
        """A description of each field that differs between the two versions."""
        differences = []
        if self.text_changed:
            differences.append("text")
        if self.json_changed:
            differences.append("extracted JSON")
        if self.old_status != self.new_status:
            differences.append(f"status {self.old_status or '?'} → {self.new_status or '?'}")
        if self.old_title != self.new_title:
            differences.append(f"title “{self.old_title}” → “{self.new_title}”")
        if self.redirect_changed:
            differences.append(f"redirect {self.old_redirect or 'none'} → {self.new_redirect or 'none'}")
        return differences

    @property
    def details(self) -> str:
        """`reason` if it is set, otherwise `differences`."""
        if self.reason or self.old_id is None:
            return self.reason
        return ", ".join(self.differences + ([f"old URL {self.old_url}"] if self.old_url else []))

    @property
    def size_text(self) -> str:
        """The added and removed word counts, or "" if both are 0."""
        if not (self.added_word_count or self.removed_word_count):
            return ""
        return f"+{self.added_word_count:,} \u2212{self.removed_word_count:,}"


class Comparison(Struct):
    """The result of `compare_crawls`. Each page is counted once, and each list is sorted by URL."""

    added: list[PageChange] = []
    changed: list[PageChange] = []  # Includes the minor changes.
    removed: list[PageChange] = []
    suspect: list[PageChange] = []
    not_seen: list[PageChange] = []
    unchanged_count: int = 0
    # The subset of the unchanged pages that the old crawl has under another URL.
    respelled: list[PageChange] = []
    # If set, why no URL that is absent from the new crawl is `removed`.
    removal_caveat: str = ""
    verdict_revision: int = 0  # The `Assessment.revision` of the new crawl that was compared.

    @property
    def minor(self) -> list[PageChange]:
        return [change for change in self.changed if change.is_minor]

    @property
    def changes_by_type(self) -> dict[ChangeType, list[PageChange]]:
        """Disjoint lists: CHANGED excludes the minor changes."""
        return {
            ChangeType.ADDED: self.added,
            ChangeType.REMOVED: self.removed,
            ChangeType.CHANGED: [change for change in self.changed if not change.is_minor],
            ChangeType.MINOR: self.minor,
            ChangeType.SUSPECT: self.suspect,
            ChangeType.NOT_SEEN: self.not_seen,
        }

    @property
    def summary(self) -> str:
        """The counts, such as "3 added, 12 changed, 40 minor changes, 1 not seen", or "no changes"."""
        counts = (
            pluralize(len(changes), "minor change")
            if change_type is ChangeType.MINOR
            else f"{len(changes):,} {change_type.label}"
            for change_type, changes in self.changes_by_type.items()
            if changes
        )
        return ", ".join(counts) or "no changes"

    def find_change(self, url: str) -> PageChange | None:
        """Return the entry for the page that either crawl has at `url`, or None if it has no entry."""
        groups = (*self.changes_by_type.values(), self.respelled)
        return next(
            (
                change
                for changes in groups
                for change in changes
                if url in (change.url, change.old_url or None)
            ),
            None,
        )
