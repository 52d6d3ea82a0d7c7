"""Masks the parts of a line that vary between fetches of an unedited page: timestamps and link targets."""

import re

_TIMESTAMP_MASK = "\ufffc"

# Every quantifier is bounded or possessive, because the text is untrusted.
_LINK_TARGET_PATTERN = re.compile(
    r"(?<=\]\()(?:[^()\s]++|\([^()\s]*+\))++"  # A Markdown link or image.
    r'|(?:(?<=href=")|(?<=src=")|(?<=srcset="))[^"]*+'  # An HTML attribute.
)
_LINK_DEFINITION_PATTERN = re.compile(r"\A(\[[^\]^]{1,200}\]: )(?:https?:/|\.{0,2})/\S*+")
_DIGIT_PATTERN = re.compile(r"\d")

_YEAR = r"(?:19|20)\d\d"
_MONTH = (
    r"(?:jan|ene|feb|f[ée]v|m[aä]r|a[pvb]r|ma[iy]|ju[nli]|aug|ao[uû]|ago|se[pt]|o[ck]t|nov|d[eéi][cz])"
    r"[^\W\d]{0,7}\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_ISO_DATE = rf"{_YEAR}-\d\d-\d\d"
_DATE = (
    rf"{_WEEKDAY}(?:{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}|{_YEAR}年\d\d?月\d\d?日"
    rf"|{_MONTH} {_DAY},? {_YEAR}|{_DAY} (?:de )?{_MONTH},? (?:de )?{_YEAR})"
)
_ZONE = r"(?: ?[ap]m\b)?(?: ?(?:z|utc|gmt|[cemp][sd]t|cest?|cet)\b)?(?: ?[+-]\d\d:?\d\d\b)?"
_MINUTES = r"\d\d?:\d\d"
_SECONDS = r":\d\d(?:[.,]\d{1,9})?"
_TIME = rf"{_MINUTES}(?:{_SECONDS})?{_ZONE}"
_SEPARATOR = r"(?:t|,? (?:at |um |à )?)"
_TIMESTAMP_PATTERN = re.compile(
    rf"(?<![\da-z])(?:{_ISO_DATE}[t ]{_TIME}|(?:{_DATE}{_SEPARATOR})?{_MINUTES}{_SECONDS}{_ZONE}"
    r"|(?:\d{1,3}|an?) (?:second|sec|minute|min|hour|day|week|month|year)s? ago\b)(?!\d)",
    re.IGNORECASE,
)
# A date or a time without seconds may be a deadline or an opening hour. It is a timestamp only after a label.
_LABELED_TIMESTAMP_PATTERN = re.compile(
    r"((?:updated?|modified|edited|generated|rendered|built|reviewed|revised|retrieved|refreshed|checked"
    r"|as of|timestamp|today|current time|\bstand:|aktualisiert|geändert|mise? à jour|actualizado|更新)"
    rf"[^\d.!?]{{0,20}}?)(?:{_DATE}(?:{_SEPARATOR}{_TIME})?|{_TIME})(?!\d)"
    rf"|((?:©|\(c\)|copyright) ?){_YEAR}(?: ?[-\u2013] ?{_YEAR})?(?!\d)",
    re.IGNORECASE,
)


def mask_volatile_text(line: str) -> str:
    """Return `line` with collapsed whitespace, no link or image targets, and a placeholder per timestamp."""
    # The parts at odd indexes are inline code, which is kept.
    parts = " ".join(line.split()).split("`")
    parts[::2] = map(_mask_prose, parts[::2])
    return "`".join(parts)


def _mask_prose(line: str) -> str:
    line = _LINK_TARGET_PATTERN.sub("", line)
    line = _LINK_DEFINITION_PATTERN.sub(r"\1", line)
    if not (_DIGIT_PATTERN.search(line) or " ago" in line):
        return line
    line = _LABELED_TIMESTAMP_PATTERN.sub(rf"\1\2{_TIMESTAMP_MASK}", line)
    return _TIMESTAMP_PATTERN.sub(_TIMESTAMP_MASK, line)
