"""Summarizes the changes that accepted runs made to a site's snapshot, with the largest diffs."""

import re
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from crawlmon.analysis.diff import diff_texts
from crawlmon.analysis.measurement import learn_crawl_boilerplate
from crawlmon.analysis.text_change import TextChange
from crawlmon.analysis.volatile_text import mask_volatile_text
from crawlmon.model import Crawl, Severity
from crawlmon.model.alert import AlertMessage
from crawlmon.model.site import ChangeKind, RunStatus, Site, SiteRun
from crawlmon.store import Store
from crawlmon.store.errors import StoreError
from crawlmon.store.pages import PageRow
from crawlmon.utils.formatting import pluralize, strip_control_characters

_MAX_DIFFS = 3
_MAX_DIFF_LINES = 4  # Half of them removed lines, and half added lines.
_MAX_LISTED_URLS = 3
_MAX_LINE_CHARACTERS = 100
_DIFF_CONTEXT_CHARACTERS = 30


class _PageEdit(NamedTuple):
    word_count: int
    url: str
    old_text: str
    new_text: str


def queue_change_summaries(store: Store, now: float, *, include_diffs: bool = True) -> None:
    """Queue one message per run that made significant changes, for each channel with `includes_changes`.

    Without `include_diffs`, no page is read, so minor and ignored changes are counted too.
    """
    for site in store.sites.list_all():
        revisions = [
            channel.summarized_revisions.get(site.id, 0)
            for channel in store.alert_channels.list_all()
            if channel.includes_changes
        ]
        if (oldest_revision := min(revisions, default=site.revision)) >= site.revision:
            continue
        messages = _summarize_runs(store, site, oldest_revision, now, include_diffs=include_diffs)
        with store.write(now):
            for channel in store.alert_channels.list_all():
                summarized_revision = channel.summarized_revisions.get(site.id, 0)
                if channel.includes_changes and summarized_revision < site.revision:
                    for revision, message in messages.items():
                        if revision > summarized_revision:
                            channel.enqueue_message(message)
                    channel.summarized_revisions[site.id] = site.revision
                    store.alert_channels.save(channel)


def _summarize_runs(
    store: Store, site: Site, since_revision: int, now: float, *, include_diffs: bool
) -> dict[int, AlertMessage]:
    """Return the summaries by revision. The first run, which adds every page, has none."""
    runs = [run for run in reversed(store.sites.list_runs(site.id)) if run.status is RunStatus.ACCEPTED]
    messages = {}
    for previous_run, run in pairwise(runs):
        revision = run.revision or 0
        is_new = max(since_revision, previous_run.revision or 0) < revision <= site.revision
        if is_new and (
            message := _summarize_run(store, site, previous_run, run, now, include_diffs=include_diffs)
        ):
            messages[revision] = message
    return messages


def _summarize_run(
    store: Store, site: Site, previous_run: SiteRun, run: SiteRun, now: float, *, include_diffs: bool
) -> AlertMessage | None:
    """Return None if every change is minor or matches the site's ignore patterns."""
    changed_count = run.changed_count
    sections = ["The pages could not be compared, so the counts include minor and ignored changes."]
    if include_diffs:
        with suppress(StoreError):  # The crawl is deleted, or a page is damaged.
            crawl = store.crawls.require_by_id(run.crawl_id or 0)
            previous_crawl = store.crawls.get_by_id(previous_run.crawl_id or 0) or crawl
            edits = _list_significant_edits(store, site, previous_crawl, crawl)
            sections = [*map(_format_edit, edits[:_MAX_DIFFS]), *_format_url_lists(store, crawl)]
            changed_count = len(edits)
    counts = {"changed": changed_count, "added": run.added_count, "removed": run.removed_count}
    if not any(counts.values()):
        return None
    if minor_count := run.changed_count - changed_count:
        sections.append(f"Not counted: {pluralize(minor_count, 'page')} with minor or ignored changes.")
    count_text = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    return AlertMessage(f"{site.name}: {count_text}", "\n\n".join(sections), Severity.ACTIVE, now)


def _list_significant_edits(store: Store, site: Site, old_crawl: Crawl, new_crawl: Crawl) -> list[_PageEdit]:
    """Return the edits that are neither minor nor ignored, largest first."""
    patterns = [re.compile(pattern, re.MULTILINE) for pattern in site.settings.ignore_patterns]
    get_old_boilerplate = cache(partial(learn_crawl_boilerplate, store, old_crawl))
    get_new_boilerplate = cache(partial(learn_crawl_boilerplate, store, new_crawl))

    def remove_ignored_text(text: str) -> str:
        for pattern in patterns:
            text = pattern.sub("", text)
        return text

    def read_texts(page: PageRow) -> tuple[str, str]:
        """Return the content of `page`, and the text of its title and extracted JSON."""
        document = store.pages.read_document(page)
        fields = f"Title: {mask_volatile_text(page.title)}\n{document.json_text}"
        return remove_ignored_text(document.content), remove_ignored_text(fields)

    edits = []
    for change in store.snapshots.list_changes(new_crawl.id):
        if not (change.old_page and change.new_page):
            continue
        old_content, old_fields = read_texts(change.old_page)
        new_content, new_fields = read_texts(change.new_page)
        text_change = TextChange(old_content, new_content)
        if old_fields != new_fields or not text_change.is_minor(get_old_boilerplate, get_new_boilerplate):
            old_text, new_text = f"{old_content}\n{old_fields}", f"{new_content}\n{new_fields}"
            edits.append(_PageEdit(sum(text_change.count_words()), change.url, old_text, new_text))
            edits.sort(key=lambda edit: -edit.word_count)
            if len(edits) > _MAX_DIFFS:  # Only the largest edits keep their text in memory.
                edits[_MAX_DIFFS] = edits[_MAX_DIFFS]._replace(old_text="", new_text="")
    return edits


def _format_edit(edit: _PageEdit) -> str:
    diff_lines = [line for line in diff_texts(edit.old_text, edit.new_text).splitlines() if line[1:].strip()]
    removed_lines, added_lines = (
        [line[1:] for line in diff_lines if line[0] == sign][: _MAX_DIFF_LINES // 2] for sign in "-+"
    )
    # Skip the common prefix of a long line, so that truncation does not hide the difference.
    for index, (old_line, new_line) in enumerate(zip(removed_lines, added_lines, strict=False)):
        prefix_length = next(
            (
                offset
                for offset, pair in enumerate(zip(old_line, new_line, strict=False))
                if pair[0] != pair[1]
            ),
            min(len(old_line), len(new_line)),
        )
        if prefix_length > 2 * _DIFF_CONTEXT_CHARACTERS:
            start = prefix_length - _DIFF_CONTEXT_CHARACTERS
            removed_lines[index], added_lines[index] = f"…{old_line[start:]}", f"…{new_line[start:]}"
    lines = [edit.url, *(f"- {line}" for line in removed_lines), *(f"+ {line}" for line in added_lines)]
    return "\n".join(map(truncate_line, lines))


def _format_url_lists(store: Store, crawl: Crawl) -> list[str]:
    changes = store.snapshots.list_changes(crawl.id)
    sections = []
    for kind in (ChangeKind.ADDED, ChangeKind.REMOVED):
        if urls := [change.url for change in changes if change.kind is kind]:
            lines = [f"{kind.capitalize()}:", *map(truncate_line, urls[:_MAX_LISTED_URLS])]
            if len(urls) > _MAX_LISTED_URLS:
                lines.append(f"And {len(urls) - _MAX_LISTED_URLS:,} more.")
            sections.append("\n".join(lines))
    return sections


def truncate_line(line: str) -> str:
    suffix = "…" if len(line) > _MAX_LINE_CHARACTERS else ""
    return strip_control_characters(line[:_MAX_LINE_CHARACTERS]) + suffix
