"""Detects a wall from cues that are the same in most languages, and a paywall from its position."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from crawlmon.documents.text_lines import TextLine
from crawlmon.documents.wall_patterns import PAYWALL_NOTICE, SIGN_IN_TITLE
from crawlmon.model.health import SuspectReason

_MAX_CHALLENGE_WORDS = 150
_MAX_FORM_WORDS = 70
_MAX_ERROR_WORDS = 40
_MAX_NOTICE_WORDS = 15
_MAX_LOADING_WORDS = 4
_MAX_LINK_LINES = 10
_MIN_TEASER_WORDS = 20
_MAX_PAYWALL_LINE_WORDS = 40
_MAX_WORDS_AFTER_PAYWALL_NOTICE = 100
_STEM_LENGTH = 5

_URL_PARTS = re.compile(r"(?:[^:/?#]*+://)?(?:www\.)?([^/?#:]*+)[^/?#]*+([^?#]*+)")
_PATH_WORD = re.compile(r"[^\W\d_]{3,}+|\d{3,}+")
_FILE_EXTENSION = re.compile(r"\.\w{3,4}$")
# A UUID, or 16 to 20 hexadecimal digits, which is longer than a short commit hash and shorter than a digest.
_REQUEST_ID = re.compile(r"\b[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-|\b[\da-f]{16,20}\b|\w::\d{10}-")
_IP_ADDRESS = re.compile(r"\bip\b.{0,30}\b\d{1,3}(?:\.\d{1,3}){3}\b")
_BOT = re.compile(r"\b(?:ro)?bot\b|\brobô|captcha|робот|ロボット|机器人|機器人|로봇")
_BROWSER = re.compile(r"browser|navigateur|navegador|przeglądar|браузер|ブラウザ|浏览器|瀏覽器|브라우저")
_ERROR_STATUS = re.compile(r"(?<![\w.,$€£])(?:40[134]|429|50[234])(?![\w%]|[.,]\d)")
_PASSWORD_RESET_LINK = re.compile(
    r"\]\([^()\s]{0,200}?(?:(?:forgot|lost|reset|recover)\w{0,3}[-_/]?passw|password[-_/]?(?:reset|recover))"
)
_SPINNER_IMAGE = re.compile(r"!\[[^\[\]]{0,80}\]\([^()\s]{0,200}?(?:spinner|loader|loading)")


def detect_wall_structure(
    lines: Sequence[TextLine], markdown: str, url: str, title: str
) -> SuspectReason | None:
    """Return the kind of wall that `lines`, the part of `markdown` outside the site template, resembles.

    A wall does not depend on the requested path, so a page that contains a word of its path is never one.
    """
    word_count = sum(line.word_count for line in lines)
    link_line_count = sum(not line.word_count for line in lines)
    if not lines or word_count > _MAX_CHALLENGE_WORDS or link_line_count > _MAX_LINK_LINES:
        return None
    if any(line.has_code and "`" not in line.text for line in lines):
        return None
    match = _URL_PARTS.match(unquote(url[:2000]).lower())
    assert match is not None
    host, path = match.groups()
    title = title[:200].lower()
    text = "\n".join(line.text for line in lines).lower()
    if any(word[:_STEM_LENGTH] in f"{title}\n{text}" for word in _list_page_name_words(path)):
        return None
    heading = next((line.text.lstrip("# ").lower() for line in lines if line.is_heading), "")
    has_request_id = bool(_REQUEST_ID.search("\n".join(line.text for line in lines[-3:]).lower()))
    specific_cue_count = sum((has_request_id, bool(_IP_ADDRESS.search(text)), len(set(_BOT.findall(text)))))
    generic_cue_count = sum(
        (
            bool(_BROWSER.search(text)),
            "javascript" in text,
            "cookie" in text,
            host in (title.removeprefix("www."), heading.removeprefix("www.")),
        )
    )
    if specific_cue_count and specific_cue_count + generic_cue_count >= 2:
        return SuspectReason.CHALLENGE
    if word_count <= _MAX_FORM_WORDS and (SIGN_IN_TITLE.search(title) or SIGN_IN_TITLE.search(heading)):
        return SuspectReason.SIGN_IN
    if word_count <= _MAX_ERROR_WORDS and (
        _ERROR_STATUS.search(f"{title}\n{heading}") or (has_request_id and not heading)
    ):
        return SuspectReason.ERROR_PAGE
    if word_count <= _MAX_NOTICE_WORDS:
        return _detect_minimal_wall(lines, markdown, has_heading=bool(heading))
    return None


def has_paywall_notice(lines: Sequence[TextLine]) -> bool:
    """Whether `lines` are the start of an article, followed by a demand to subscribe and little else."""
    if sum(not line.word_count for line in lines) > _MAX_LINK_LINES:
        return False  # A list of articles, which can mark some as restricted.
    notice_keys = PAYWALL_NOTICE.find_matching_texts(
        [line.key for line in lines if line.key_word_count <= _MAX_PAYWALL_LINE_WORDS and not line.has_code]
    )
    notice_index = next((index for index, line in enumerate(lines) if line.key in notice_keys), 0)
    return (
        sum(line.word_count for line in lines[:notice_index]) >= _MIN_TEASER_WORDS
        and sum(line.word_count for line in lines[notice_index:]) <= _MAX_WORDS_AFTER_PAYWALL_NOTICE
    )


def _list_page_name_words(path: str) -> list[str]:
    return _PATH_WORD.findall(" ".join(_FILE_EXTENSION.sub("", path).rstrip("/").split("/")[-2:]))


def _detect_minimal_wall(
    lines: Sequence[TextLine], markdown: str, *, has_heading: bool
) -> SuspectReason | None:
    # `lines` have no link targets, and `markdown` includes the site template, so each test needs both.
    markdown = markdown.lower()
    if any("?]" in line.text for line in lines) and _PASSWORD_RESET_LINK.search(markdown):
        return SuspectReason.SIGN_IN
    if has_heading:
        return None
    is_label = sum(line.word_count for line in lines) <= _MAX_LOADING_WORDS
    has_ellipsis = any(line.word_count and line.text.endswith(("…", "...")) for line in lines)
    has_spinner = any(line.has_image for line in lines) and _SPINNER_IMAGE.search(markdown)
    mentions_javascript = any(line.word_count > 2 and "javascript" in line.key for line in lines)
    return (
        SuspectReason.LOADING if mentions_javascript or (is_label and (has_ellipsis or has_spinner)) else None
    )
