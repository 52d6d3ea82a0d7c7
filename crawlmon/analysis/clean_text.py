"""Removes boilerplate, link targets and inline data from a page's Markdown."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from crawlmon.analysis.volatile_text import mask_volatile_text
from crawlmon.documents.boilerplate import (
    Boilerplate,
    BoilerplateLines,
    is_link_line,
    is_marker_line,
    learn_boilerplate,
    list_unlinked_words,
)
from crawlmon.documents.markdown_text import (
    CODE_MARKER,
    LINK_PATTERN,
    LIST_ITEM_PATTERN,
    mark_code_lines,
    strip_inline_targets,
    strip_targets,
)

_MAX_CACHED_LINE_LENGTH = 1000
# A table row or list item with more text outside its links is compared in full.
_MAX_NAVIGATION_LABEL_LENGTH = 160
_MAX_LINK_LINE_COUNT = 20
_MAX_LINK_LABEL_WORDS = 2  # As in "Next page: [Title](...)".
_MAX_OFFER_DISTANCE = 4  # In lines, from the content.
_MAX_OFFER_LENGTH = 60
_MAX_LIST_REMAINDER = 2  # In items.
_WORD_PATTERN = re.compile(r"[^\W_]+")
# A price or an availability. It can be equal on all product pages, so its frequency does not identify it.
_OFFER_PATTERN = re.compile(
    r"[$€£¥￥₹₩₽] ?\d|\d ?(?:[$€£₽円元]|(?:usd|eur|gbp|chf|kr|zł)\b)|\b(?:usd|eur|gbp|chf) ?\d"
    r"|\b(?:(?:in|out of|en|de) stock|sold out|auf lager|ausverkauft|agotado)\b|在庫|[有缺现]货",
    re.IGNORECASE,
)
# Likewise for a warning or a deprecation notice.
_NOTICE_PATTERN = re.compile(
    r"\b(?:deprecated|obsolete|warning|caution|danger|warnung|achtung|veraltet|avertissement|advertencia)\b"
    r"|警告|注意|非推奨|[弃棄]用|경고|주의|⚠",
    re.IGNORECASE,
)


def learn_boilerplate_lines(
    texts: Iterable[str], previous: BoilerplateLines | None = None
) -> BoilerplateLines:
    """Return the `boilerplate_lines` of the pages `texts`. See `learn_boilerplate` for `previous`."""
    pages = ([line for line in _split_lines(text) if line.strip()] for text in texts)
    return learn_boilerplate(pages, _get_line_key, previous).lines


def clean_markdown(markdown: str, title: str, boilerplate_lines: BoilerplateLines) -> str:
    lines = _split_lines(markdown)
    content_range = _find_content_range(lines, title, boilerplate_lines)
    return strip_targets(lines[content_range.start : content_range.stop]).strip("\n")


def format_cleaning_diff(markdown: str, title: str, boilerplate_lines: BoilerplateLines) -> str:
    """Return the lines of `markdown` in unified diff notation, with what `clean_markdown` removes."""
    lines = _split_lines(markdown)
    content_range = _find_content_range(lines, title, boilerplate_lines)
    diff_lines = []
    for index, line in enumerate(lines):
        old_text, new_text = line.removeprefix(CODE_MARKER), strip_targets([line])
        if index in content_range and old_text == new_text:
            diff_lines.append(f" {old_text}")
        elif old_text.strip():
            diff_lines += [f"-{part}" for part in old_text.split("\n")]
            if index in content_range:
                diff_lines += [f"+{part}" for part in new_text.split("\n")]
    return "\n".join(diff_lines)


def _split_lines(markdown: str) -> list[str]:
    """Return the result of `mark_code_lines`, with Firecrawl's multi-line links as single items."""
    lines = mark_code_lines(markdown.split("\n"))
    if "\\\n" not in markdown:
        return lines
    joined_lines = [""]
    for line in lines:
        previous = joined_lines[-1]
        if (
            previous.endswith("\\")
            and CODE_MARKER not in (previous[:1], line[:1])
            and previous.count("\n") < _MAX_LINK_LINE_COUNT
            and previous.count("[") > previous.count("]")
        ):
            joined_lines[-1] += f"\n{line}"
        else:
            joined_lines.append(line)
    return joined_lines[1:]


def _find_content_range(lines: list[str], title: str, boilerplate_lines: BoilerplateLines) -> range:
    title_words = _join_words(title)

    def is_navigation(line: str) -> bool:
        """Whether `line` has only links, punctuation, and a label or a part of the title."""
        if line.startswith((CODE_MARKER, "# ")):
            return False
        words = list_unlinked_words(line)
        return (
            not words
            or (line[0] != "#" and f" {' '.join(words)} " in title_words)
            or (": [" in line and len(words) <= _MAX_LINK_LABEL_WORDS)
        )

    content_range = Boilerplate(boilerplate_lines, _get_line_key).find_content_range(lines, is_navigation)
    indexes = [index for index, line in enumerate(lines) if line.strip()]
    header = [index for index in indexes if index < content_range.start]
    content = [index for index in indexes if index in content_range]
    footer = indexes[len(header) + len(content) :]
    start, stop = content_range.start, content_range.stop
    if header:
        # Links between the header and the page's title are a breadcrumb or a table of contents.
        index = next((index for index in content if not is_link_line(lines[index])), start)
        if _is_heading(lines[index]) and _join_words(strip_inline_targets(lines[index])) in title_words:
            start = index
        elif not lines[start].startswith("#"):
            start = _find_last_offer(lines, header[::-1], start)
            # A repeated heading directly above the content, such as "Description", belongs to it.
            if _is_heading(lines[header[-1]]):
                start = min(start, header[-1])
        start = min([start, *_list_shared_content(lines, header[::-1], content[0])])
    if footer:
        stop = min(stop - _count_list_remainder(lines, start, stop), _find_contents_start(lines, content))
        stop = _find_last_offer(lines, footer, stop - 1) + 1
        stop = max([stop - 1, *_list_shared_content(lines, footer, content[-1])]) + 1
    return range(start, stop)


def _list_shared_content(lines: list[str], indexes: list[int], content_index: int) -> list[int]:
    """Return the first of `indexes`, which lead away from `content_index`, if they repeat but are content.

    They end at a marker line or a horizontal rule. They are content if they include a notice, continue the
    list or table at `content_index`, or follow it as a section with a heading.
    """
    indexes = list(
        takewhile(lambda index: not is_marker_line(lines[index]) and not _is_rule(lines[index]), indexes)
    )
    if not indexes:
        return []
    first_line, content_line = lines[indexes[0]], lines[content_index]
    is_continuation = abs(indexes[0] - content_index) == 1 and all(
        (line[0] == "|" or LIST_ITEM_PATTERN.match(line)) and "](" not in line
        for line in (first_line, content_line)
    )
    is_section = indexes[0] > content_index and _is_heading(first_line) and len(indexes) > 1
    has_notice = any(_NOTICE_PATTERN.search(lines[index]) for index in indexes)
    return indexes if is_continuation or is_section or has_notice else []


def _find_last_offer(lines: list[str], indexes: list[int], default: int) -> int:
    """Return the last of the first _MAX_OFFER_DISTANCE `indexes` whose line matches _OFFER_PATTERN."""
    for index in reversed(indexes[:_MAX_OFFER_DISTANCE]):
        text = LINK_PATTERN.sub("", lines[index])
        if len(text) <= _MAX_OFFER_LENGTH and _OFFER_PATTERN.search(text):
            return index
    return default


def _count_list_remainder(lines: list[str], start: int, stop: int) -> int:
    """Count the few links before `stop`, such as "Previous", that are in the footer's first list."""
    for count in range(min(_MAX_LIST_REMAINDER + 2, stop - start)):
        line = lines[stop - count]
        if not (LIST_ITEM_PATTERN.match(line) and is_link_line(line)):
            return max(count - 1, 0)
    return 0


def _find_contents_start(lines: list[str], indexes: list[int]) -> int:
    """Return the index of the table of contents that ends `indexes`, or else the index after them."""
    start = indexes[-1] + 1
    if is_link_line(lines[indexes[-1]]):
        titles = {_join_words(strip_inline_targets(line)) for line in lines if line.startswith("#")}
        for index in reversed(indexes[1:]):
            line = lines[index]
            if not ("#" in line and is_link_line(line) and _join_words(strip_inline_targets(line)) in titles):
                break
            start = index
    return start


def _is_heading(line: str) -> bool:
    return line.startswith("#") and bool(list_unlinked_words(line))


def _is_rule(line: str) -> bool:
    return not line.strip("-*_ ")


def _join_words(text: str) -> str:
    return f" {' '.join(_WORD_PATTERN.findall(text))} "


def _compute_line_key(line: str) -> str:
    """Return a value that is equal for the repeats of a boilerplate line, or "" if `line` cannot be one."""
    if line.startswith(CODE_MARKER):
        return ""
    line = line.strip()
    # The link texts of "Previous: [A](...), Next: [B](...)" differ on each page.
    if ":" in line and is_link_line(line) and (labels := list_unlinked_words(line)):
        return f"{labels[0]}: []"
    # A previous/next table or list has the same link texts on each page, among labels that vary.
    if "](" in line and (line[0] == "|" or LIST_ITEM_PATTERN.match(line)):
        link_texts = [strip_inline_targets(match[0]) for match in LINK_PATTERN.finditer(line)]
        label = LINK_PATTERN.sub("", line)
        if (
            any(link_texts)
            and len(label) <= _MAX_NAVIGATION_LABEL_LENGTH
            and not _OFFER_PATTERN.search(label)
        ):
            return f"{line[0]}[{']['.join(link_texts)}]"
    return mask_volatile_text(strip_inline_targets(line))


_compute_line_key_cached = lru_cache(maxsize=8192)(_compute_line_key)


def _get_line_key(line: str) -> str:
    return (_compute_line_key if len(line) > _MAX_CACHED_LINE_LENGTH else _compute_line_key_cached)(line)
