"""Measures the difference between two versions of a page's text, and decides whether it is minor."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from patiencediff import PatienceSequenceMatcher

from crawlmon.analysis.volatile_text import mask_volatile_text
from crawlmon.documents.boilerplate import Boilerplate, learn_boilerplate
from crawlmon.documents.markdown_text import CODE_MARKER, mark_code_lines
from crawlmon.documents.text_metrics import UNSPACED_SCRIPT_RANGES

_WORD_PATTERN = re.compile(rf"[{UNSPACED_SCRIPT_RANGES}]|[^\s{UNSPACED_SCRIPT_RANGES}]+")
_NUMBER_PATTERN = re.compile(r"\d+")


class TextChange:
    """The lines that differ between `old_text` and `new_text`. Blank lines are ignored."""

    def __init__(self, old_text: str, new_text: str) -> None:
        self._old_lines = _split_lines(old_text)
        self._new_lines = _split_lines(new_text)
        opcodes = PatienceSequenceMatcher(None, self._old_lines, self._new_lines).get_opcodes()
        self._hunks = [
            (range(old_start, old_stop), range(new_start, new_stop))
            for tag, old_start, old_stop, new_start, new_stop in opcodes
            if tag != "equal"
        ]

    def count_words(self) -> tuple[int, int]:
        """Return the numbers of added and removed words. A character of an unspaced script is one word."""
        added_count = removed_count = 0
        for old_range, new_range in self._hunks:
            old_words = _count_words(self._old_lines[index] for index in old_range)
            new_words = _count_words(self._new_lines[index] for index in new_range)
            added_count += (new_words - old_words).total()
            removed_count += (old_words - new_words).total()
        return added_count, removed_count

    def is_minor(
        self, get_old_boilerplate: Callable[[], Boilerplate], get_new_boilerplate: Callable[[], Boilerplate]
    ) -> bool:
        """Whether only whitespace, timestamps, link targets or boilerplate differ, outside of code blocks.

        The boilerplate of each crawl is requested only if the other rules do not decide.
        """
        for old_range, new_range in self._hunks:
            old_lines = [_mask_line(self._old_lines[index]) for index in old_range]
            new_lines = [_mask_line(self._new_lines[index]) for index in new_range]
            old_text, new_text = " ".join(old_lines), " ".join(new_lines)
            if CODE_MARKER in old_text or CODE_MARKER in new_text:
                return False
            if old_text == new_text:
                continue
            # A number in a banner or footer may be a price.
            if _NUMBER_PATTERN.findall(old_text) != _NUMBER_PATTERN.findall(new_text):
                return False
            old_boilerplate, new_boilerplate = get_old_boilerplate(), get_new_boilerplate()
            old_template, new_template = old_boilerplate.lines.template, new_boilerplate.lines.template
            if not (old_template.issuperset(old_lines) and new_template.issuperset(new_lines)):
                return False
            # One common line in place of another, such as "Sold out" for "In stock", is the page's own state.
            if set(old_lines) - set(new_lines) and (set(new_lines) - set(old_lines)) & old_template:
                return False
            old_content = old_boilerplate.find_content_range(self._old_lines)
            new_content = new_boilerplate.find_content_range(self._new_lines)
            if any(index in old_content for index in old_range) or any(
                index in new_content for index in new_range
            ):
                return False
        return True


def learn_masked_boilerplate(texts: Iterable[str]) -> Boilerplate:
    """Learn the boilerplate of `texts` in the form that `TextChange.is_minor` requires."""
    return learn_boilerplate(map(_split_lines, texts), _mask_line)


def _count_words(lines: Iterable[str]) -> Counter[str]:
    return Counter(word for line in lines for word in _WORD_PATTERN.findall(line))


def _mask_line(line: str) -> str:
    return line if line.startswith(CODE_MARKER) else mask_volatile_text(line)


def _split_lines(text: str) -> list[str]:
    """Return the lines of `text` that are not blank, with CODE_MARKER before each line of a code block."""
    return [line for line in mark_code_lines(text.splitlines()) if line.strip()]
