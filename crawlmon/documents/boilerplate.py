"""Learns the leading and trailing lines that a site's templates add to pages: headers, menus and footers."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import or_

from msgspec import Struct

from crawlmon.documents.markdown_text import LINK_PATTERN, LIST_ITEM_PATTERN

MIN_PAGE_FRACTION = 0.1
MIN_PAGE_COUNT = 3
MAX_EDGE_LINES = 150  # Per end of a page.
_MIN_AGREEMENT = 0.9
_MAX_SHORT_GAP = 4  # In lines.
_MAX_LABEL_LENGTH = 30  # Such as the name of the current section.
_MIN_MENU_LINKS = 3
_MAX_LINE_VARIANTS = 2  # More lines with one key on a page are the rows of a listing.
_MIN_TEXT_PAGE_COUNT = 20  # Text that fewer pages share is often content, such as the parameters of an API.
_PAGER_WORDS = frozenset({"next", "previous", "prev", "up"})
_WORD_PATTERN = re.compile(r"[^\W_]+")
_COLOPHON_PATTERN = re.compile(
    r"\W{0,7}(?:copyright|last (?:updated?|modified)|(?:generated|powered) by)\b"
    r"|.{0,80}(?:©|all rights reserved|(?:we|site) uses? cookies|was this (?:\w+ )?helpful)",
    re.IGNORECASE,
)
_MENU_TITLE_PATTERN = re.compile(r"\W*(?:(?:table of )?contents|on this page|navigation)\W*", re.IGNORECASE)
_PAGER_LINK_PATTERN = re.compile(r"\[(?:prev|previous|next)\]\(", re.IGNORECASE)

type _PageMask = int  # Bit `i` is set for page `i`.


class BoilerplateLines(Struct, frozen=True):
    """Results of `Boilerplate.normalize_line`."""

    template: frozenset[str] = frozenset()
    recurring: frozenset[str] = frozenset()  # Frequent, but on too few pages, or only part of a template.


@dataclass(frozen=True)
class Boilerplate:
    lines: BoilerplateLines
    normalize_line: Callable[[str], str]

    def find_content_range(
        self, page_lines: Sequence[str], is_navigation: Callable[[str], bool] = lambda _: False
    ) -> range:
        """Return the indexes between the leading and the trailing run of template or blank lines.

        A run continues across lines that satisfy `is_navigation` if a template line follows them, and across
        a few recurring lines if a marker line does, or a few labels if a menu does. If the runs meet, the
        content is the longest sequence of such lines or, without one, the whole page.
        """
        indexes = [index for index, line in enumerate(page_lines) if line.strip()]
        lines = [page_lines[index] for index in indexes]
        leading_count, longest_gap = self._measure_run(lines, is_navigation)
        if longest_gap is None:
            trailing_count, _ = self._measure_run(lines[leading_count:][::-1], is_navigation)
            indexes = indexes[leading_count : len(indexes) - trailing_count]
        else:
            indexes = indexes[longest_gap.start : longest_gap.stop]
        return range(indexes[0], indexes[-1] + 1) if indexes else range(len(page_lines))

    def _measure_run(
        self, lines: list[str], is_navigation: Callable[[str], bool]
    ) -> tuple[int, range | None]:
        """Return the length of the leading run and, if `lines` has no content, its longest other sequence."""
        template = self.lines.template
        run_length = text_count = min_link_count = 0
        longest_gap = range(0)
        previous_key = ""
        for index, line in enumerate(lines):
            key = self.normalize_line(line)
            gap = range(run_length, index)
            # A horizontal rule or a single list item can also occur in a long list of links that is content.
            is_distinctive = any(map(str.isalnum, key)) and (
                previous_key in template or not LIST_ITEM_PATTERN.match(line)
            )
            previous_key = key
            if (
                key in template
                and (is_distinctive or len(gap) <= _MAX_SHORT_GAP)
                and (not text_count or (is_marker_line(line) and line.count("](") >= min_link_count))
            ):
                longest_gap = max(longest_gap, gap, key=len)
                run_length, text_count, min_link_count = index + 1, 0, 0
            elif not is_navigation(line):
                text_count += 1
                is_recurring = key in template or key in self.lines.recurring
                is_label = run_length and _is_label(line)
                # Past the middle of the page, the next menu can belong to the other run.
                if text_count > _MAX_SHORT_GAP or 2 * index >= len(lines) or not (is_recurring or is_label):
                    return run_length, None
                if not is_recurring:
                    min_link_count = _MIN_MENU_LINKS
        if text_count:
            return run_length, None
        return run_length, max(longest_gap, range(run_length, len(lines)), key=len)


def learn_boilerplate(
    pages: Iterable[Sequence[str]],
    normalize_line: Callable[[str], str] = str.strip,
    previous: BoilerplateLines | None = None,
) -> Boilerplate:
    """Classify the lines near either end of at least MIN_PAGE_FRACTION, and MIN_PAGE_COUNT, of `pages`.

    Each page is a sequence of non-blank lines, which are compared after `normalize_line`. A marker line is
    a template line, and its pages form a template. Another line is a template line if it is on nearly all
    pages of one or more templates, and on few others. Text also requires _MIN_TEXT_PAGE_COUNT pages, unless
    it is the title of a menu, or one of two labels that are the first and the last line of a page.

    `previous`, an earlier result for the same site, adds hysteresis: see `_apply_hysteresis`.
    """
    sample = _Sample(pages, normalize_line)
    keys = sample.find_frequent_keys(MIN_PAGE_FRACTION)
    marker_keys = {key for key in keys if is_marker_line(sample.example_lines[key])}
    frames = sample.list_frames()
    frame_label_keys = {key for frame in frames if all(map(_is_label, frame)) for key in frame}
    template_masks = {sample.all_pages, *(sample.masks[key] for key in marker_keys.union(*frames))}
    template = set(marker_keys)
    for key in keys - marker_keys:
        mask = sample.masks[key]
        covered_mask = reduce(or_, (other for other in template_masks if _is_mostly_within(other, mask)), 0)
        is_menu_label = key in frame_label_keys or _MENU_TITLE_PATTERN.fullmatch(key)
        can_be_content = any(map(str.isalnum, key)) and not is_menu_label
        has_enough_pages = mask.bit_count() >= _MIN_TEXT_PAGE_COUNT or not can_be_content
        if has_enough_pages and _is_mostly_within(mask, covered_mask):
            template.add(key)
    lines = BoilerplateLines(frozenset(template), frozenset(keys - template))
    return Boilerplate(_apply_hysteresis(lines, previous, sample) if previous else lines, normalize_line)


class _Sample:
    """Identical pages count once, so that a page served under many URLs does not become boilerplate."""

    def __init__(self, pages: Iterable[Sequence[str]], normalize_line: Callable[[str], str]) -> None:
        self.masks: defaultdict[str, _PageMask] = defaultdict(int)  # The pages that have each key.
        self.example_lines: dict[str, str] = {}  # By key.
        self._end_keys: set[tuple[str, str]] = set()
        distinct_pages: set[frozenset[str]] = set()
        for lines in filter(None, pages):
            keys_by_line = {line: normalize_line(line) for line in select_edge_lines(lines, MAX_EDGE_LINES)}
            variant_counts = Counter(keys_by_line.values())
            if (page_keys := frozenset(variant_counts)) in distinct_pages:
                continue
            for line, key in keys_by_line.items():
                if key and variant_counts[key] <= _MAX_LINE_VARIANTS:
                    self.masks[key] |= 1 << len(distinct_pages)
                    self.example_lines[key] = line
            self._end_keys.add((keys_by_line[lines[0]], keys_by_line[lines[-1]]))
            distinct_pages.add(page_keys)
        self.all_pages: _PageMask = (1 << len(distinct_pages)) - 1

    def find_frequent_keys(self, min_fraction: float) -> set[str]:
        page_count = self.all_pages.bit_count()
        threshold = max(2 if page_count == 2 else MIN_PAGE_COUNT, min_fraction * page_count)
        return {key for key, mask in self.masks.items() if mask.bit_count() >= threshold}

    def list_frames(self) -> list[tuple[str, str]]:
        """Find templates without links: a first line and a last line that are on the same pages."""
        return [
            (first_key, last_key)
            for first_key, last_key in self._end_keys
            if (mask := self.masks.get(first_key, 0)).bit_count() > 1 and mask == self.masks.get(last_key)
        ]


def _apply_hysteresis(
    lines: BoilerplateLines, previous: BoilerplateLines, sample: _Sample
) -> BoilerplateLines:
    """Keep the class of each `previous` line that any page has, unless every page has a recurring line.

    Another line requires twice MIN_PAGE_FRACTION, unless it can be the replacement of a template line.
    """
    kept_template = previous.template.intersection(sample.masks)
    kept_recurring = previous.recurring.intersection(sample.masks)
    min_fraction = MIN_PAGE_FRACTION * (2 if kept_template == previous.template else 1)
    new_keys = sample.find_frequent_keys(min_fraction) - kept_template - kept_recurring
    template = kept_template | lines.template & (new_keys | sample.find_frequent_keys(1))
    return BoilerplateLines(template, (kept_recurring | new_keys) - template)


def _is_mostly_within(mask: _PageMask, other_mask: _PageMask) -> bool:
    return (mask & other_mask).bit_count() >= _MIN_AGREEMENT * mask.bit_count()


def list_unlinked_words(line: str) -> list[str]:
    """Return the words of `line` outside its links, its images and its list marker."""
    start = match.end() if (match := LIST_ITEM_PATTERN.match(line)) else 0
    return _WORD_PATTERN.findall(LINK_PATTERN.sub("", line[start:]))


def is_link_line(line: str) -> bool:
    """Whether `line` has only links, punctuation, and labels such as "Next:"."""
    return "](" in line and _PAGER_WORDS.issuperset(map(str.lower, list_unlinked_words(line)))


def is_marker_line(line: str) -> bool:
    """Whether `line` is of a kind that is boilerplate wherever it repeats: links, a pager or a colophon."""
    return is_link_line(line) or bool(_COLOPHON_PATTERN.match(line) or _PAGER_LINK_PATTERN.search(line))


def _is_label(line: str) -> bool:
    return line[:1].isalpha() and len(line) <= _MAX_LABEL_LENGTH


def select_edge_lines(lines: Sequence[str], line_count: int) -> list[str]:
    """Return the first and the last `line_count` of `lines`, in order and without overlap."""
    return [*lines[:line_count], *lines[max(line_count, len(lines) - line_count) :]]


def find_common_lines(
    pages: Collection[frozenset[str]], min_count: int, min_fraction: float = 0
) -> frozenset[str]:
    """Return the lines that are in at least `min_count`, and at least `min_fraction`, of `pages`."""
    threshold = max(min_count, min_fraction * len(pages))
    page_counts = Counter(chain.from_iterable(pages))
    return frozenset(line for line, page_count in page_counts.items() if page_count >= threshold)
