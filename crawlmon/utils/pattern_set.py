"""Searches short texts for hundreds of alternatives, several times faster than one regular expression."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

# An escape, a character class, a quantifier or a single character.
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|\{[\d,]+\}|.")
_METACHARACTERS = "\\[().^$"
_QUANTIFIERS = "?*+{"

_compile_pattern = cache(re.compile)


class PatternSet:
    """Equivalent to `re.compile("|".join(patterns))`, for patterns without flags or backreferences.

    An alternative is compiled and run only if a text contains its longest mandatory literal. Escapes must
    have two characters, such as `\\w`.
    """

    def __init__(self, *patterns: str) -> None:
        self.pattern = "|".join(patterns)
        self._alternatives = list(_split_alternatives(self.pattern))

    def find_matching_texts(self, texts: Sequence[str]) -> set[str]:
        """Return those of `texts` in which an alternative matches."""
        all_text = "\n".join(texts)
        return {
            text
            for literal, alternative in self._alternatives
            if literal in all_text
            for text in texts
            if literal in text and _compile_pattern(alternative).search(text)
        }


def _split_alternatives(pattern: str) -> Iterator[tuple[str, str]]:
    """Yield (literal, alternative) for each top-level alternative. Every match contains `literal`."""
    alternative = ""
    literals = [""]
    group_depth = 0
    for token in _TOKEN.findall(pattern + "|"):
        if token == "|" and not group_depth:
            yield max(literals, key=len), alternative
            alternative, literals = "", [""]
            continue
        alternative += token
        group_depth += (token == "(") - (token == ")")
        if token[0] in _QUANTIFIERS:
            literals[-1:] = literals[-1][:-1], ""
        elif group_depth or token[0] in _METACHARACTERS:
            literals.append("")
        else:
            literals[-1] += token
