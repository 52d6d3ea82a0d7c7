"""Finds the URLs in plain text, Markdown and HTML lists."""

import html
import re
from collections.abc import Iterator

from crawlmon.importers.url_list.candidates import Candidate, is_absolute_url, is_url_like
from crawlmon.utils.urls import FILE_EXTENSION_PATTERN, MARKDOWN_LINK_PATTERN
from crawlmon.utils.user_input import strip_delimiters

_LIST_MARKER_PATTERN = re.compile(r"^(?:[-*+>•\u2013]\s+(?:\[[ x]\]\s+)?|\(?\d+[.):]?\s+|\d+[.)](?=http)|•)")
_HREF_PATTERN = re.compile(r"""<a\s[^<>]*?href=(?:"([^"]+)|'([^']+)|([^\s<>"']+))""", re.IGNORECASE)
_HTML_MARKUP_PATTERN = re.compile(r"<a\s[^<>]*>[^<]*|<[!/?]?\w+(?:\s[^<>]*)?/?>", re.IGNORECASE)
_EMBEDDED_URL_PATTERN = re.compile(r"""https?://(?:[^\s<>"`()]|\([^\s()]*\))+(?<![.,;:])""")
# Commas, semicolons and spaces are valid in a URL, so they are separators only before another URL.
_URL_SEPARATOR_PATTERN = re.compile(
    r"""(?<![\s,;|])[\s,;|]++(?=["'<(]?(?:https?://|www\.|(?:[\w-]+\.)+(?:[a-z]{2,}/|(?:com|org|net)\b)))""",
    re.IGNORECASE,
)
_NOTE_PATTERN = re.compile(r"\s(?:[-#|\u2013\u2014]\s|#|//|\(|\s|\d{4}[-/]\d\d[-/]\d\d)|\t|[,;>\"]\s")
_IGNORED_LINE_PATTERN = re.compile(r"#|//\s|<[!/]?\w+[\s>]|[\W_]*$")


def find_text_candidates(text: str) -> Iterator[Candidate]:
    """Skips comments, list markers, headings that end with a colon, and the text above the first URL."""
    has_url = False
    for line_number, padded_line in enumerate(text.split("\n"), 1):
        line = _LIST_MARKER_PATTERN.sub("", padded_line.strip())
        location = f"Line {line_number}"
        # One "#" starts a comment, and more start a Markdown heading.
        if not re.match(r"#(?!#)", line) and (links := _find_markup_urls(line)):
            has_url = True
            yield from (Candidate(location, link) for link in links)
        elif not _IGNORED_LINE_PATTERN.match(line):
            values = _split_line(line)
            if not is_url_like(values[0]):
                if len(values) > 1:
                    del values[0]  # A label, as in "Beans: https://…".
                elif line.endswith(":") or not (has_url or "://" in line):
                    continue
            has_url = True
            yield from (_build_candidate(location, value) for value in values)


def _find_markup_urls(line: str) -> list[str]:
    """Return the links of a Markdown or HTML line, then the URLs in its other text. Empty for plain text."""
    if links := MARKDOWN_LINK_PATTERN.findall(line):
        return links + _EMBEDDED_URL_PATTERN.findall(MARKDOWN_LINK_PATTERN.sub(" ", line))
    links = ["".join(groups) for groups in _HREF_PATTERN.findall(line)]
    if links or _HTML_MARKUP_PATTERN.match(line):
        links += _EMBEDDED_URL_PATTERN.findall(_HTML_MARKUP_PATTERN.sub(" ", line))
    return list(map(html.unescape, links))


def _split_line(line: str) -> list[str]:
    if line.startswith("['"):  # A printed Python list.
        line = line.strip("[]")
    line = line.strip(",;")
    if "/" not in line and all(map(is_url_like, hosts := re.split(r"[\s,;]+", line))):
        return hosts
    return _URL_SEPARATOR_PATTERN.split(line)


def _build_candidate(location: str, value: str) -> Candidate:
    """Separate `value` from a note that follows it. A space may also be part of a file name or a query."""
    text = strip_delimiters(value)
    first_word, *other_words = text.split(maxsplit=1) or [""]
    if not (other_words and is_url_like(first_word)):
        return Candidate(location, value)
    has_path = first_word.count("/") > (2 if is_absolute_url(first_word) else 0)
    if has_path and FILE_EXTENSION_PATTERN.search(text.partition("?")[0]) and "#" not in other_words[0]:
        return Candidate(location, text)
    if note_match := _NOTE_PATTERN.search(text):
        return _build_candidate(location, text[: note_match.start()])
    if "?" in first_word or "/" in other_words[0]:
        return Candidate(location, text)
    error = f"{text[:200]!r} contains a space. Write it as %20, or start a note with “ # ”."
    return Candidate(location, text, error)
