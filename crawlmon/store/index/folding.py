"""Folding of typographic variants of a word, such as ligatures and soft hyphens, into one spelling."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from functools import lru_cache

from crawlmon.documents.text_metrics import extract_non_ascii

_REPLACEMENTS = {
    # Invisible within a word: soft hyphen, grapheme joiner, zero-width joiner, word joiner, byte order mark.
    **dict.fromkeys("\xad\u034f\u200d\u2060\ufeff", ""),
    # Ligatures that have no Unicode decomposition.
    **dict(zip("æÆœŒßẞ", ("ae", "AE", "oe", "OE", "ss", "SS"), strict=True)),
    # NFKC splits these Thai and Lao vowels into a mark, which FTS5 drops, and a different vowel.
    **{vowel: vowel for vowel in "\u0e33\u0eb3"},
}
_HANGUL_VOWELS_AND_FINALS = range(0x1160, 0x1200)


def fold_text(text: str, non_ascii: str | None = None) -> str:
    """`non_ascii` is `extract_non_ascii(text)`, if the caller has it."""
    pattern = _compile_variant_pattern(frozenset(extract_non_ascii(text) if non_ascii is None else non_ascii))
    return pattern.sub(lambda match: _fold_sequence(match[0]), text) if pattern else text


class FoldedText:
    """The result of `fold_text`, with a mapping from its offsets to those of the source."""

    def __init__(self, source: str) -> None:
        self.text = fold_text(source)
        # The spans of each replacement in `text` and in `source`, after an empty one at offset 0.
        self._starts = [0]
        self._stops = [0]
        self._source_spans = [(0, 0)]
        pattern = _compile_variant_pattern(frozenset(extract_non_ascii(source)))
        for match in pattern.finditer(source) if pattern else ():
            start = self._stops[-1] + match.start() - self._source_spans[-1][1]
            self._starts.append(start)
            self._stops.append(start + len(_fold_sequence(match[0])))
            self._source_spans.append(match.span())

    def get_source_span(self, start: int, stop: int) -> tuple[int, int]:
        """Return the smallest span of the source that contains the non-empty span `text[start:stop]`."""
        first_index = bisect_right(self._starts, start) - 1
        last_index = bisect_left(self._starts, stop) - 1
        source_start, source_stop = self._source_spans[first_index]
        if start >= self._stops[first_index]:
            source_start = source_stop + start - self._stops[first_index]
        return source_start, self._source_spans[last_index][1] + max(stop - self._stops[last_index], 0)


@lru_cache(maxsize=256)
def _compile_variant_pattern(character_set: frozenset[str]) -> re.Pattern[str] | None:
    """Return a pattern for the sequences with `character_set` that folding changes, or None if none."""
    characters = sorted(character_set)
    alternatives = []
    if combining_characters := "".join(filter(_is_combining, characters)):
        # The bound keeps normalization, which sorts the marks in quadratic time, linear in `len(text)`.
        alternatives.append(f".[{combining_characters}]{{1,30}}")
    if variants := "".join(character for character in characters if _fold_character(character) != character):
        alternatives.append(f"[{variants}]")
    return re.compile("|".join(alternatives)) if alternatives else None


@lru_cache(maxsize=4096)
def _fold_sequence(sequence: str) -> str:
    return unicodedata.normalize("NFC", "".join(map(_fold_character, sequence)))


@lru_cache(maxsize=65536)
def _fold_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    # Symbols are excluded, because NFKC would turn "Java™" into the single word "JavaTM".
    is_word_character = character.isalpha() or character.isdecimal()
    return unicodedata.normalize("NFKC", character) if is_word_character else character


@lru_cache(maxsize=65536)
def _is_combining(character: str) -> bool:
    """Return True if NFC can compose the folded `character` with the preceding one."""
    return any(
        unicodedata.category(part).startswith("M") or ord(part) in _HANGUL_VOWELS_AND_FINALS
        for part in _fold_character(character)[:1]
    )
