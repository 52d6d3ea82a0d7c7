"""Splits Markdown into chunks. Each section is split separately, so an edit affects no other section."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from crawlmon.documents.markdown_text import CODE_MARKER, mark_code_lines

DEFAULT_CHUNK_SIZE = 2000  # In characters.
MIN_CHUNK_SIZE = 100
MAX_CHUNK_SIZE = 100_000

type Headings = tuple[str, ...]  # The enclosing headings, outermost first.

_MAX_HEADING_LENGTH = 200  # Each chunk of a section repeats its headings.
_MAX_LINE_LENGTH = 10_000
_MAX_TABLE_HEADER_FRACTION = 0.3  # Of the chunk size. A longer header is not repeated.
_HEADING_PATTERN = re.compile(r" {0,3}(#{1,6})(?:[ \t]+(.*)|\s*$)")
_HEADING_MARKER_PATTERN = re.compile(r"^ {0,3}#{1,6}[ \t]", re.MULTILINE)
_UNDERLINE_PATTERN = re.compile(r"(?:={3,}+|-{3,}+)\s*+")
_DELIMITER_ROW_PATTERN = re.compile(r"[|:\s]++-[-|:\s]*+")
_TABLE_PATTERN = re.compile(r"^\|.*+(?:\n\|.*+)++", re.MULTILINE)
# A character that is neither markup nor a separator, on a line that is not a code fence.
_CONTENT_PATTERN = re.compile(r"^(?![ >]*+(?:```|~~~)[\w+#`~-]*+\s*?$)[-*_=|>#:\\·•«» \t]*+\S", re.MULTILINE)


def split_markdown(markdown: str, chunk_size: int) -> Iterator[tuple[Headings, str]]:
    """Yield the headings and the text of each chunk. No text exceeds `chunk_size` characters."""
    from semantic_text_splitter import MarkdownSplitter  # Slow to import.

    splitter = MarkdownSplitter(chunk_size)
    lines = mark_code_lines(markdown.split("\n"))
    if "\n|" in markdown:
        lines = list(_iter_lines_with_divided_tables(lines, chunk_size))
    for headings, section, body_range in _iter_sections(lines):
        for start, stop in pairwise((0, *_iter_forced_breaks(section, chunk_size), len(section))):
            for offset, masked_text in splitter.chunk_indices(_mask_tables(section[start:stop], chunk_size)):
                text_start = start + offset
                text_stop = text_start + len(masked_text)
                text = section[text_start:text_stop]
                body_text = section[max(text_start, body_range.start) : min(text_stop, body_range.stop)]
                if _CONTENT_PATTERN.search(body_text):
                    yield headings, text
                elif _is_heading_list(text, headings):
                    yield headings, _HEADING_MARKER_PATTERN.sub("- ", text)


def _is_heading_list(text: str, headings: Headings) -> bool:
    """Whether `text` has several headings that `headings` lacks, as a list of products or posts does."""
    titles = {title for _, _, _, title in _iter_headings(text.split("\n")) if title}
    return len(titles.difference(headings)) > 1


def _iter_forced_breaks(markdown: str, chunk_size: int) -> Iterator[int]:
    """Yield offsets that divide very long lines: the splitter's time is quadratic in a sentence's length."""
    max_length = max(_MAX_LINE_LENGTH, 2 * chunk_size)
    start = 0
    while (stop := start + max_length) < len(markdown):
        if (newline_index := markdown.rfind("\n", start, stop)) >= 0:
            start = newline_index + 1
        else:
            start = markdown.rfind(" ", stop - chunk_size, stop) + 1 or stop
            yield start


def _iter_lines_with_divided_tables(marked_lines: list[str], chunk_size: int) -> Iterator[str]:
    """Replace each table that exceeds `chunk_size` with several that fit, each with the header rows."""
    for is_table, group in groupby(marked_lines, lambda line: line[:1] == "|"):
        rows = list(group)
        header = rows[:2]
        header_length = len("\n".join(header))
        if not (
            is_table
            and len(rows) > len(header)
            and _DELIMITER_ROW_PATTERN.fullmatch(header[1])
            and header[0].strip("| ")
            and header_length <= _MAX_TABLE_HEADER_FRACTION * chunk_size
        ):
            yield from rows
            continue
        yield from header
        length = header_length
        for row in rows[2:]:
            row_length = len(row) + 1
            if length > header_length and length + row_length > chunk_size:
                yield ""
                if header_length + row_length <= chunk_size:  # Otherwise the header would be its own chunk.
                    yield from header
                length = header_length
            length += row_length
            yield row


def _mask_tables(markdown: str, chunk_size: int) -> str:
    """Replace each table that fits with one word of equal length: the splitter can detach a header row."""
    return _TABLE_PATTERN.sub(
        lambda match: "x" * len(match[0]) if len(match[0]) <= chunk_size else match[0], markdown
    )


def _iter_sections(lines: list[str]) -> Iterator[tuple[Headings, str, range]]:
    """Yield each section's headings, its text, and the offsets of its body in that text.

    A section without a body joins the next one or, at the end of the page, the previous one.
    """
    titles_by_level: dict[int, str] = {}
    heading_text = ""
    body_start = 0
    section: tuple[Headings, str, range] = (), "", range(0)
    for start, stop, level, title in (*_iter_headings(lines), (len(lines), len(lines), 0, "")):
        body = _join_lines(lines[body_start:start])
        if body.strip():
            yield section
            body_range = range(len(heading_text), len(heading_text) + len(body))
            section = tuple(filter(None, titles_by_level.values())), heading_text + body, body_range
            heading_text = body = ""
        heading_text += body + _join_lines(lines[start:stop])
        titles_by_level = {key: value for key, value in titles_by_level.items() if key < level}
        titles_by_level[level] = title
        body_start = stop
    yield section[0], section[1] + heading_text, section[2]


def _iter_headings(lines: list[str]) -> Iterator[tuple[int, int, int, str]]:
    """Yield the start index, stop index, level and title of each ATX or single-line setext heading."""
    for index, line in enumerate(lines):
        if match := _HEADING_PATTERN.match(line):
            title = (match[2] or "").rstrip()
            is_closed = title.rstrip("#").endswith(" ")
            title = title.rstrip("#") if is_closed else title
            yield index, index + 1, len(match[1]), title.strip()[:_MAX_HEADING_LENGTH]
        elif (
            index
            and _UNDERLINE_PATTERN.fullmatch(line)
            and lines[index - 1][:1].isalnum()
            and (index == 1 or not lines[index - 2].strip())
        ):
            yield (
                index - 1,
                index + 1,
                1 if line[0] == "=" else 2,
                lines[index - 1].strip()[:_MAX_HEADING_LENGTH],
            )


def _join_lines(marked_lines: list[str]) -> str:
    return "".join(f"{line.removeprefix(CODE_MARKER)}\n" for line in marked_lines)
