"""Normalization of page text and search queries, so that FTS5 produces the same tokens for both."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain, pairwise

from crawlmon.documents.document import Document
from crawlmon.documents.text_metrics import UNSPACED_SCRIPT_RANGES, extract_non_ascii
from crawlmon.model import CrawlmonError
from crawlmon.store.index.folding import FoldedText, fold_text

MAX_QUERY_CHARACTERS = 1000

# Scripts without spaces between words, or (Korean) before suffixes. Each character is indexed as one token,
# so any substring matches as a phrase, and the index is much smaller than with trigrams.
_UNSPACED_RANGES = UNSPACED_SCRIPT_RANGES + "\uac00-\ud7a3"
_UNSPACED_RUN_PATTERN = re.compile(f"[{_UNSPACED_RANGES}]+")
_LETTER_CLASS = rf"[^\W_{_UNSPACED_RANGES}]"

# The FTS5 tokenizer drops punctuation, which would make C, C++ and C# one token. It keeps private-use
# characters, so these serve as placeholders.
_PLUS_PLUS_PATTERN = re.compile(r"\+\+(?<=[A-Za-z]\+\+)")
_SHARP_PATTERN = re.compile(r"#(?<=\b[CcFf]#)")
_PATTERNS_BY_PLACEHOLDER = {"\U0010fff0": r"\+\+", "\U0010fff1": "#"}
_WORD_PATTERN = re.compile(rf"{_LETTER_CLASS}+|[^\W_]|[{''.join(_PATTERNS_BY_PLACEHOLDER)}]")

_TARGET_TEXT = r"[*-\U0010ffff\v-'\0-\t]*+"  # Equivalent to `[^()\n]*+`, and twice as fast.
# Compiled on first use, because that takes several milliseconds.
_LINK_TARGET_REGEX = rf"\]\({_TARGET_TEXT}(?:\({_TARGET_TEXT}\){_TARGET_TEXT})?\)"
_MARKUP_PATTERN = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<[^<>]*+>", re.DOTALL | re.IGNORECASE)
_QUOTE_CHARACTERS = '"“”„「」'
_PHRASE_OR_WORD_PATTERN = re.compile(
    rf"[{_QUOTE_CHARACTERS}]([^{_QUOTE_CHARACTERS}]*)[{_QUOTE_CHARACTERS}]|([^\s{_QUOTE_CHARACTERS}]+)"
)


def extract_visible_text(document: Document) -> str:
    """Return the Markdown of `document` without link targets, or else its HTML without tags."""
    if document.markdown:
        return re.sub(_LINK_TARGET_REGEX, "]", document.markdown)
    return html.unescape(_MARKUP_PATTERN.sub(" ", document.content))


def normalize_for_indexing(text: str) -> str:
    plus_plus, sharp = _PATTERNS_BY_PLACEHOLDER
    non_ascii = extract_non_ascii(text)
    text = fold_text(text, non_ascii)
    if "+" in text:
        text = _PLUS_PLUS_PATTERN.sub(f" {plus_plus} ", text)
    if "#" in text:
        text = _SHARP_PATTERN.sub(f" {sharp} ", text)
    if non_ascii and _UNSPACED_RUN_PATTERN.search(fold_text(non_ascii, non_ascii)):
        return _UNSPACED_RUN_PATTERN.sub(lambda match: f" {' '.join(match[0])} ", text)
    return text


def build_match_expression(query_text: str) -> str:
    """Return an FTS5 query that requires every word and phrase. Empty if `query_text` has no word."""
    return " ".join(f'"{phrase}"' for phrase in _parse_phrases(query_text))


def find_hits(query_text: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the (start, stop) character offsets in `text` of the words and phrases of `query_text`."""
    hit_pattern = _compile_hit_pattern(query_text)
    folded = FoldedText(text)
    return (folded.get_source_span(*hit.span()) for hit in hit_pattern.finditer(folded.text))


def _parse_phrases(query_text: str) -> list[str]:
    if len(query_text) > MAX_QUERY_CHARACTERS:
        raise CrawlmonError(
            f"A search query can have at most {MAX_QUERY_CHARACTERS:,} characters; "
            f"this one has {len(query_text):,}."
        )
    query_text = sanitize_query_text(query_text)
    phrases = (
        normalize_for_indexing(quoted or word) for quoted, word in _PHRASE_OR_WORD_PATTERN.findall(query_text)
    )
    return list(dict.fromkeys(phrase for phrase in phrases if _WORD_PATTERN.search(phrase)))


def sanitize_query_text(query_text: str) -> str:
    """Replace NUL and lone surrogates, which SQLite rejects in a query, with spaces."""
    return re.sub("[\0\ud800-\udfff]", " ", query_text).strip()


@lru_cache(maxsize=8)
def _compile_hit_pattern(query_text: str) -> re.Pattern[str]:
    patterns = [_build_phrase_pattern(_WORD_PATTERN.findall(phrase)) for phrase in _parse_phrases(query_text)]
    return re.compile("|".join(sorted(patterns, key=len, reverse=True)) or "(?!)", re.IGNORECASE)


def _build_phrase_pattern(words: list[str]) -> str:
    def is_space_delimited(word: str) -> bool:
        return re.match(_LETTER_CLASS, word) is not None

    def build_word_pattern(word: str) -> str:
        return _PATTERNS_BY_PLACEHOLDER.get(word) or "".join(
            _build_accent_patterns().get(character.lower(), re.escape(character)) for character in word
        )

    pattern = build_word_pattern(words[0])
    if is_space_delimited(words[0]):
        pattern = f"(?<!{_LETTER_CLASS}){pattern}"
    for previous_word, word in pairwise(words):
        needs_separator = is_space_delimited(previous_word) and is_space_delimited(word)
        pattern += r"[\W_]+" if needs_separator else r"[\W_]*"
        pattern += build_word_pattern(word)
    if is_space_delimited(words[-1]):
        pattern += f"(?!{_LETTER_CLASS})"
    return pattern


@cache
def _build_accent_patterns() -> dict[str, str]:
    """Map each lowercase Latin letter to a pattern that matches it with or without diacritics."""
    variants_by_base: dict[str, str] = defaultdict(str)
    for letter in map(chr, chain(range(ord("a"), ord("z") + 1), range(0xC0, 0x250), range(0x1E00, 0x1F00))):
        if (base := unicodedata.normalize("NFD", letter)[0]).isascii() and letter.islower():
            variants_by_base[base] += letter
    return {
        letter: f"[{variants}][\u0300-\u036f]*+"
        for variants in variants_by_base.values()
        for letter in variants
    }
