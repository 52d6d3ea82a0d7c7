"""The measurements of one page from which suspect pages are classified."""

import re
from collections.abc import Iterable
from itertools import islice
from urllib.parse import unquote

from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest

from crawlmon.analysis.wall_structure import detect_wall_structure, has_paywall_notice
from crawlmon.documents.boilerplate import find_common_lines, select_edge_lines
from crawlmon.documents.document import Document
from crawlmon.documents.text_lines import TextLine, extract_markdown, has_more_words, iter_text_lines
from crawlmon.documents.wall_patterns import (
    CHALLENGE_MARKUP,
    MESSAGE_PATTERNS,
    PASSWORD_INPUT,
    PASSWORD_LABEL,
    PAYWALL_NOTICE,
    URL_TOPIC_PATTERNS,
)
from crawlmon.model.health import SuspectReason

# A page with more words than this outside links and the site template is content, whatever it says.
MAX_WALL_WORDS = 300
# A line with at least this many words outside links is prose. A shorter one is a label.
_MIN_PROSE_LINE_WORDS = 6
# The prose that may accompany a message: a form's small print, or a challenge's explanation.
_MAX_ACCOMPANYING_WORDS = 40
_MAX_ACCOMPANYING_WORDS_CHALLENGE = 120
_MAX_MESSAGE_LINE_WORDS = 45

# The site template is built from this many pages at the start of a crawl.
TEMPLATE_SAMPLE_SIZE = 100
_MIN_CONTENT_PAGE_WORDS = 20
_MIN_TEMPLATE_LINE_RATIO = 0.1
_TEMPLATE_EDGE_LINES = 400

_QUOTED_TEXT = re.compile(r'`[^`]*+`|(?<![:{,])"[^"]*+"(?![:,}])|“[^“”]*+”|„[^„“]*+“|«[^«»]*+»|「[^「」]*+」')
_QUOTATION_MARK = re.compile('[`"“„«「]')
_MARKUP_REPLACEMENTS = (("’", "'"), ("[", ""), ("]", ""), ("*", ""), ("\\", ""), ("\xa0", " "))


class SiteTemplate(Struct, frozen=True):
    """The lines that a site repeats around its content: menus, footers and notices."""

    line_keys: frozenset[str] = frozenset()
    word_count: int = 0  # Outside links.


class PageSignals(Struct, gc=False, array_like=True, omit_defaults=True):
    """Measurements of the text outside the site template. Only `text_hash` is set unless `is_short`."""

    text_hash: int
    word_count: int = 0  # Outside links.
    prose_word_count: int = 0
    total_word_count: int = 0  # Including link text.
    has_heading: bool = False
    is_blank: bool = False
    is_navigation_only: bool = False
    # The kind of wall that the page's messages or markup suggest, and whether that suffices as evidence.
    wall_reason: SuspectReason | None = None
    is_conclusive: bool = False

    @property
    def is_short(self) -> bool:
        return self.word_count <= MAX_WALL_WORDS


def compute_stable_hash(value: object) -> int:
    """Return a 64-bit hash that, unlike `hash`, is the same in every process."""
    return xxh3_64_intdigest(msgpack.encode(value))


def build_site_template(documents: Iterable[Document]) -> SiteTemplate:
    """Find the lines that many of `documents` contain.

    Only pages with text of their own contribute, so a wall is never part of the template, even if most or all
    of `documents` are that wall.
    """
    pages: dict[frozenset[str], dict[str, int]] = {}
    for document in documents:
        lines = select_edge_lines(
            list(filter(None, extract_markdown(document).split("\n"))), _TEMPLATE_EDGE_LINES
        )
        word_counts = {line.key: line.word_count for line in iter_text_lines("\n".join(lines))}
        pages[frozenset(word_counts)] = word_counts
    repeated_keys = find_common_lines(pages, 2)
    content_pages = [
        keys
        for keys, word_counts in pages.items()
        if sum(word_counts[key] for key in keys - repeated_keys) >= _MIN_CONTENT_PAGE_WORDS
    ]
    template_keys = find_common_lines(content_pages, 2, _MIN_TEMPLATE_LINE_RATIO)
    # A paywall notice is part of the template only if a complete article has it too.
    template_keys -= {
        notice_key
        for notice_key in PAYWALL_NOTICE.find_matching_texts(list(template_keys))
        if not any(
            notice_key in keys and sum(pages[keys][key] for key in keys - template_keys) > MAX_WALL_WORDS
            for keys in content_pages
        )
    }
    word_counts = {key: pages[keys][key] for keys in content_pages for key in keys & template_keys}
    return SiteTemplate(template_keys, sum(word_counts.values()))


def measure_page(document: Document, url: str, title: str, template: SiteTemplate) -> PageSignals:
    markdown = extract_markdown(document)
    # Most pages are too long to be a wall even if they contain the template twice, as for two screen sizes.
    if has_more_words(markdown, MAX_WALL_WORDS + 2 * template.word_count):
        return PageSignals(compute_stable_hash(markdown), MAX_WALL_WORDS + 1)
    own_lines: list[TextLine] = []
    template_lines: list[TextLine] = []
    word_count = 0
    for line in iter_text_lines(markdown):
        if line.key in template.line_keys:
            template_lines.append(line)
            continue
        own_lines.append(line)
        word_count += line.word_count
        if word_count > MAX_WALL_WORDS:
            return PageSignals(compute_stable_hash(markdown), word_count)
    signals = PageSignals(
        text_hash=compute_stable_hash([line.key for line in own_lines or template_lines]),
        word_count=word_count,
        prose_word_count=_count_prose_words(own_lines),
        total_word_count=sum(line.key_word_count for line in own_lines),
        has_heading=any(line.is_heading for line in own_lines),
        is_blank=not own_lines and not template_lines,
        is_navigation_only=_is_navigation_only(own_lines, template_lines),
    )
    html = document.html or ""
    if CHALLENGE_MARKUP.search(html) and not any(line.has_code for line in own_lines[:3]):
        signals.wall_reason, signals.is_conclusive = SuspectReason.CHALLENGE, True
        return signals
    wall = _detect_wall(own_lines, title, html)
    if not (wall and wall[1]):
        if has_paywall_notice(own_lines):
            wall = SuspectReason.PAYWALL, True
        elif structure_reason := detect_wall_structure(own_lines, markdown, url, title):
            wall = structure_reason, True
    if wall:
        reason, is_conclusive = wall
        if not URL_TOPIC_PATTERNS[reason].search(unquote(url).lower().partition("://")[2]):
            signals.wall_reason, signals.is_conclusive = reason, is_conclusive
        elif reason is not SuspectReason.SIGN_IN:  # A sign-in page legitimately has many URLs.
            signals.wall_reason = reason
    return signals


def count_own_words(document: Document, template: SiteTemplate) -> int:
    """Count all words outside `template`, including link text."""
    lines = iter_text_lines(extract_markdown(document))
    return sum(line.key_word_count for line in lines if line.key not in template.line_keys)


def _count_prose_words(lines: Iterable[TextLine]) -> int:
    return sum(line.word_count for line in lines if line.word_count >= _MIN_PROSE_LINE_WORDS)


def _is_navigation_only(own_lines: list[TextLine], template_lines: list[TextLine]) -> bool:
    """Whether the page is the site template, with at most a few labels and links added."""
    return (
        len(template_lines) >= max(3, len(own_lines))
        and len(own_lines) <= 4
        and not any(line.is_heading or line.has_image or line.has_code for line in own_lines)
        and all(line.key_word_count < _MIN_PROSE_LINE_WORDS for line in own_lines)
        and sum(line.text.startswith(("[", "- [", "* [")) for line in own_lines) <= 1
    )


def _match_messages(texts: Iterable[str]) -> dict[str, SuspectReason]:
    """Map each of `texts` that contains a wall's message to the first matching reason."""
    normalized_texts = {text: _normalize_message(text) for text in texts}
    distinct_texts = list(set(normalized_texts.values()))
    reasons = {
        text: reason
        for reason, patterns in reversed(MESSAGE_PATTERNS.items())
        for text in patterns.find_matching_texts(distinct_texts)
    }
    return {
        text: reasons[normalized] for text, normalized in normalized_texts.items() if normalized in reasons
    }


def _normalize_message(text: str) -> str:
    if _QUOTATION_MARK.search(text):
        text = _QUOTED_TEXT.sub(" ", text)
    for markup, replacement in _MARKUP_REPLACEMENTS:
        text = text.replace(markup, replacement)
    return text.lower()


def _detect_wall(lines: list[TextLine], title: str, html: str) -> tuple[SuspectReason, bool] | None:
    """Return the kind of wall that `lines` suggest, and whether the page contains little else."""
    text_lines = [line for line in lines if line.word_count]
    has_much_prose = _count_prose_words(lines) > _MAX_ACCOMPANYING_WORDS_CHALLENGE + _MAX_MESSAGE_LINE_WORDS
    max_message_words = _MIN_PROSE_LINE_WORDS if has_much_prose else _MAX_MESSAGE_LINE_WORDS
    message_candidates = [
        line
        for line in text_lines
        if line.word_count <= max_message_words and not (line.has_code and "`" not in line.text)
    ]
    reasons_by_text = _match_messages([title[:200], *(line.text for line in message_candidates)])
    messages = {
        line: reasons_by_text[line.text] for line in message_candidates if line.text in reasons_by_text
    }
    other_lines = [line for line in text_lines if line not in messages] if messages else text_lines
    other_word_count = sum(line.word_count for line in other_lines)
    has_code = any(line.has_code for line in other_lines)
    title_reason = reasons_by_text.get(title[:200])
    reasons = {title_reason, *messages.values()}
    has_password_field = any(PASSWORD_LABEL.fullmatch(line.key) for line in text_lines) or (
        other_word_count <= _MAX_ACCOMPANYING_WORDS and PASSWORD_INPUT.search(html)
    )
    if has_password_field and not has_code:
        return SuspectReason.SIGN_IN, _count_prose_words(other_lines) <= _MAX_ACCOMPANYING_WORDS
    reason = next((reason for reason in MESSAGE_PATTERNS if reason in reasons), None)
    if reason is None:
        return None
    if has_code or len(lines) - len(text_lines) > 10 * (1 + len(messages)):
        return reason, False  # Documentation, or an index of links.
    body_messages = [line for line in messages if not line.is_heading]
    is_announced = title_reason or any(line in messages for line in islice(text_lines, 2))
    if reason is SuspectReason.CHALLENGE and is_announced and (body_messages or title_reason):
        max_word_count = _MAX_ACCOMPANYING_WORDS_CHALLENGE
    elif reason is SuspectReason.LOADING or not is_announced:
        max_word_count = 8  # Content often includes a widget that is loading or that needs an account.
    else:
        max_word_count = _MAX_ACCOMPANYING_WORDS if body_messages or (title_reason and messages) else 20
    return reason, other_word_count <= max_word_count
