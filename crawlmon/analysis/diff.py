"""Unified diffs of page text. Uses patience diff, because difflib takes cubic time in the worst case."""

import re
from collections.abc import Iterator
from itertools import islice

from patiencediff import PatienceSequenceMatcher

from crawlmon.store import Store
from crawlmon.store.pages import PageRow

MAX_DIFF_LINES = 5000
_CONTEXT_LINES = 3
_MAX_LINE_CHARACTERS = 1000
_SENTENCE_PATTERN = re.compile(
    rf".{{1,{_MAX_LINE_CHARACTERS}}}?(?:[.!?] |[>。]|\Z)|.{{{_MAX_LINE_CHARACTERS}}}"
)


def diff_pages(store: Store, old_page_id: int | None, new_page_id: int | None) -> str:
    """Return the diff of two pages' text and extracted JSON. A page id of None is treated as empty text."""
    old_page, new_page = (
        next(iter(store.pages.list_by_ids([] if page_id is None else [page_id])), None)
        for page_id in (old_page_id, new_page_id)
    )
    return diff_page_rows(store, old_page, new_page)


def diff_page_rows(store: Store, old_page: PageRow | None, new_page: PageRow | None) -> str:
    """Like `diff_pages`, for rows that need not be stored, such as a snapshot's replaced pages."""

    def read_text(page: PageRow | None) -> str:
        if page is None:
            return ""
        document = store.pages.read_document(page)
        return "\n".join(filter(None, (document.content, document.json_text)))

    return diff_texts(read_text(old_page), read_text(new_page))


def diff_texts(old_text: str, new_text: str) -> str:
    """Return the hunks of a unified diff, or "" if the texts have the same lines.

    Lines longer than _MAX_LINE_CHARACTERS are split into sentences first. A diff longer than MAX_DIFF_LINES
    is truncated, and ends with a line that starts with a backslash and states the omitted line count.
    """
    diff_lines = _iter_diff_lines(_split_lines(old_text), _split_lines(new_text))
    output_lines = list(islice(diff_lines, MAX_DIFF_LINES))
    if omitted_count := sum(1 for _ in diff_lines):
        output_lines.append(f"\\ {omitted_count:,} more lines of this diff are not shown.")
    return "\n".join(output_lines)


def _split_lines(text: str) -> list[str]:
    lines = []
    for line in text.splitlines():
        if len(line) > _MAX_LINE_CHARACTERS:
            lines.extend(_SENTENCE_PATTERN.findall(line))
        else:
            lines.append(line)
    return lines


def _iter_diff_lines(old_lines: list[str], new_lines: list[str]) -> Iterator[str]:
    for opcodes in PatienceSequenceMatcher(None, old_lines, new_lines).get_grouped_opcodes(_CONTEXT_LINES):
        _, old_start, _, new_start, _ = opcodes[0]
        _, _, old_stop, _, new_stop = opcodes[-1]
        yield f"@@ -{_format_range(old_start, old_stop)} +{_format_range(new_start, new_stop)} @@"
        for tag, old_start, old_stop, new_start, new_stop in opcodes:
            if tag == "equal":
                yield from (" " + line for line in old_lines[old_start:old_stop])
            else:
                yield from ("-" + line for line in old_lines[old_start:old_stop])
                yield from ("+" + line for line in new_lines[new_start:new_stop])


def _format_range(start: int, stop: int) -> str:
    """Format a 0-based half-open range for a hunk header. An empty range names the preceding line."""
    line_number = start + 1 if stop > start else start
    return f"{line_number},{stop - start}"
