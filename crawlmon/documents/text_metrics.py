"""Word counting, and constants for estimating the length of page text."""

import re

THIN_WORD_THRESHOLD = 50
BYTES_PER_TOKEN = 4

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED_SCRIPT_RANGES = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED_RUN_PATTERN = re.compile(f"[{UNSPACED_SCRIPT_RANGES}]+")
_ASCII_BYTES = bytes(range(128))
# Translation table that maps ASCII whitespace to b" " and every other byte to b"x".
_WORD_MASK_TABLE = bytes(ord(" " if byte in b" \t\n\r\f\v" else "x") for byte in range(256))


def count_words(markdown: str) -> int:
    """Count runs delimited by ASCII whitespace, plus one word per two characters of an unspaced script."""
    # Counting word starts in the mask is twice as fast as `str.split`.
    spaced_word_count = (b" " + markdown.encode().translate(_WORD_MASK_TABLE)).count(b" x")
    if markdown.isascii():
        return spaced_word_count
    unspaced_character_count = sum(map(len, _UNSPACED_RUN_PATTERN.findall(extract_non_ascii(markdown))))
    return spaced_word_count + unspaced_character_count // 2


def extract_non_ascii(text: str) -> str:
    """Return the non-ASCII characters of `text`.

    Most pages have few, so searching the result is ten times faster than searching `text`.
    """
    return "" if text.isascii() else text.encode().translate(None, _ASCII_BYTES).decode()
