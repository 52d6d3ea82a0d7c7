"""Finds the links in Markdown with regular expressions, because a parser is too slow for a whole crawl."""

import html
import re

from crawlmon.documents.markdown_text import (
    CODE_MARKER,
    LINK_TARGET,
    LINK_TEXT,
    mark_code_lines,
    strip_inline_targets,
)

# Each alternative starts with a literal, which lets the regex engine skip the other characters.
_LINK_OR_CODE_PATTERN = re.compile(
    r"""\[(?<!!\[)([^\[\]\\`*\n]*+)\]\(([^()\\"&< \t\r\n]++)\)"""  # A link that needs no decoding.
    rf"|\[(?<!!\[)({LINK_TEXT})\]({LINK_TARGET})"
    r"|\[(?<![^\n]\[)(?!\^)[^\[\]\n]{1,200}+\]:[ \t]*+<?((?:https?://|\.{0,2}/)[^\s>]++)"
    r"|<(https?://[^\s<>]++)>"
    r"|`(`*+)(?:[^`\n]++|\n(?!\n)|(?!`\7(?!`))`++){0,20}+`\7|``*+|\\.",
    re.DOTALL,
)
_CODE_BLOCK_MARKERS = ("```", "~~~", "\n    ", "\n\t")
_TITLE_START_PATTERN = re.compile(r"""\s["']""")
_ESCAPE = r"\\([!-/:-@\[-`{-~])"
_ESCAPE_PATTERN = re.compile(_ESCAPE)
# `html.unescape` alone would also decode "&copy" in "?a=1&copy=2".
_ENTITY_PATTERN = re.compile(r"&#?\w{1,30};")
# Matches the backslashes that end a line, an escape, a code span, or emphasis.
_TEXT_MARKUP_PATTERN = re.compile(rf"\\{{1,2}}(?=\n)|{_ESCAPE}|`([^`]++)`|[`*]")


def find_markdown_links(markdown: str) -> list[tuple[str, str]]:
    """Return the reference and the plain text of each link. Skips code and images."""
    links = []
    prose = _remove_code_blocks(f"\n\n{markdown}")
    for text, reference, marked_text, target, defined_url, url, _ in _LINK_OR_CODE_PATTERN.findall(prose):
        if reference:
            links.append((reference, text))
        elif target:
            links.append((_decode_target(target[1:-1].strip()), _decode_text(marked_text)))
        elif defined_url or url:
            links.append((defined_url or url, url))
    return links


def _remove_code_blocks(markdown: str) -> str:
    """`markdown` starts with a blank line."""
    offsets = [offset for marker in _CODE_BLOCK_MARKERS if (offset := markdown.find(marker)) >= 0]
    if not offsets:
        return markdown
    # Marking lines is slow, so it starts at the last unindented block before the first possible code.
    start = min(offsets)
    while (start := markdown.rfind("\n\n", 0, start)) > 0 and markdown[start + 2].isspace():
        pass
    start = max(start, 0)
    lines = mark_code_lines(markdown[start:].split("\n"))
    return markdown[:start] + "\n".join(["" if line.startswith(CODE_MARKER) else line for line in lines])


def _decode_target(target: str) -> str:
    if target.startswith("<"):
        reference = target[1:].partition(">")[0]
    else:
        reference = _TITLE_START_PATTERN.split(target, 1)[0]
    if "\\" in reference:
        reference = _ESCAPE_PATTERN.sub(r"\1", reference)
    return _ENTITY_PATTERN.sub(lambda entity: html.unescape(entity[0]), reference)


def _decode_text(marked_text: str) -> str:
    return " ".join(_TEXT_MARKUP_PATTERN.sub(r"\1\2", strip_inline_targets(marked_text)).split())
