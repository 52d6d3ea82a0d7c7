"""Splits a document into lines of visible text, and separates prose from links, images and code.

Every pattern runs in linear time, because the input is untrusted.
"""

import html
import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from crawlmon.documents.document import Document
from crawlmon.documents.text_metrics import count_words

_MAX_LINE_LENGTH = 20_000
_MAX_CACHED_LINE_LENGTH = 1000

_LINK_TARGET = re.compile(r"\]\((?:[^()\n]++|\([^()\n]*+\))*+\)")
_IMAGE = re.compile(r"!\[[^\[\]]*+\]\x00")
_LINK = re.compile(r"\[[^\[\]]*+\]\x00")
_LONG_LINE_PREFIX = re.compile(r"\n[^\[\]\n]{60,}+")  # Up to the line's first link.
_BARE_URL = re.compile(r"https?://\S++")
_NON_ASCII_SEPARATOR = re.compile(r"[\x80-\xbf\u2000-\u2bff\u3000-\u3003]")
# Translation table that maps every ASCII byte except letters and digits to b" ".
_ASCII_SEPARATOR_TABLE = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256))
_DIGIT = re.compile(r"\d")
_IDENTIFIER = re.compile(r"\b(?=[a-f]*+\d)[\da-f]{8,}+\b|\b\d++(?: \d++){3,}+")

_HTML_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|svg|template|title|noscript)\b.*?(?:</\1\s*>|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_HTML_TAG = re.compile(r"<(/?)([a-zA-Z!][\w-]*+)[^<>]*+>")
_HTML_INLINE_TAGS = frozenset({"abbr", "b", "em", "font", "i", "mark", "small", "strong", "sub", "sup", "u"})
# The Markdown for the opening and the closing tag.
_HTML_TO_MARKDOWN = {
    "a": ("[", "]() "),
    "code": ("`", "`"),
    "img": ("![]()", ""),
    "pre": ("\n```\n", "\n```\n"),
    "span": (" ", " "),
} | {f"h{level}": ("\n# ", "\n") for level in range(1, 7)}
_MULTILINE_LINK = re.compile(r"\[([^\[\]]*+)\](?=\()")


class TextLine(Struct, frozen=True, gc=False):
    text: str  # Without link targets.
    key: str  # Lowercase words without punctuation and request ids. Equal for repeats of a line.
    word_count: int  # Outside links and images.
    key_word_count: int  # Including link text.
    is_heading: bool = False
    has_code: bool = False
    has_image: bool = False


def extract_markdown(document: Document) -> str:
    """Return the document's Markdown. If it has only HTML, return an approximation derived from that."""
    if document.markdown:
        return document.markdown
    visible_html = " ".join(_HTML_HIDDEN.sub(" ", document.html or "").split())
    markdown = _HTML_TAG.sub(_convert_tag, visible_html)
    return html.unescape(_MULTILINE_LINK.sub(lambda match: match[0].replace("\n", " "), markdown))


def _convert_tag(match: re.Match[str]) -> str:
    name = match[2].lower()
    return "" if name in _HTML_INLINE_TAGS else _HTML_TO_MARKDOWN.get(name, ("\n", "\n"))[bool(match[1])]


def has_more_words(markdown: str, word_count: int) -> bool:
    """A fast, approximate test of whether `markdown` has over `word_count` words outside links."""
    remaining_count = word_count
    for match in _LONG_LINE_PREFIX.finditer(markdown):
        remaining_count -= count_words(_extract_words(match[0]) if "|" in match[0] else match[0])
        if remaining_count < 0:
            return True
    return False


def iter_text_lines(markdown: str) -> Iterator[TextLine]:
    """Yield the lines of `markdown` that contain a word or an image."""
    is_in_code_block = False
    # Firecrawl ends a line inside link text with a backslash.
    for source_line in markdown.replace("\\\n", " ").split("\n"):
        if not (line := source_line.strip()):
            continue
        if line.startswith(("```", "~~~")):
            is_in_code_block = not is_in_code_block
            continue
        parse_line = _parse_line if len(line) > _MAX_CACHED_LINE_LENGTH else _parse_line_cached
        if text_line := parse_line(line, is_in_code_block):
            yield text_line


def _parse_line(line: str, is_in_code_block: bool) -> TextLine | None:
    has_links = "](" in line
    if has_links:
        line = _LINK_TARGET.sub("]\x00", line)
    line = line[:_MAX_LINE_LENGTH]
    if "://" in line:
        line = _BARE_URL.sub("url", line)
    words = _extract_words(line)
    has_image = has_links and "![" in line
    if not words and not has_image:
        return None
    key = words.lower()
    word_count = key_word_count = _count_extracted_words(words)
    if _DIGIT.search(key):
        key = _IDENTIFIER.sub("0", key)
        key_word_count = _count_extracted_words(key)
    if has_links:
        prose = _LINK.sub(" ", _IMAGE.sub(" ", line) if has_image else line)
        word_count = _count_extracted_words(_extract_words(prose))
    return TextLine(
        line.replace("\x00", ""),
        key,
        word_count,
        key_word_count,
        line.startswith("#") and not is_in_code_block,
        is_in_code_block or "`" in line,
        has_image,
    )


_parse_line_cached = lru_cache(maxsize=4096)(_parse_line)  # Navigation repeats on every page.


def _extract_words(text: str) -> str:
    """Return the words of `text` without punctuation and symbols, separated by single spaces."""
    if not text.isascii():
        text = _NON_ASCII_SEPARATOR.sub(" ", text)
    return b" ".join(text.encode().translate(_ASCII_SEPARATOR_TABLE).split()).decode()


def _count_extracted_words(words: str) -> int:
    """Equivalent to `count_words`, and faster, for a result of `_extract_words`."""
    return words.count(" ") + bool(words) if words.isascii() else count_words(words)
