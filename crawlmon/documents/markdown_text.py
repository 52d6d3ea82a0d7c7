"""Finds the code in Markdown, and removes link targets and inline data from the rest."""

import re
from collections.abc import Iterable
from itertools import groupby

# Prefixes each line of a code block. A line never contains it.
CODE_MARKER = "\n"
LIST_ITEM_PATTERN = re.compile(r"\s*+(?:[-*+]|\d{1,9}[.)])(?:\s|$)")

_FENCE_PATTERN = re.compile(r"((?:[\s>]|[-*+] |\d{1,9}[.)] )*+)(`{3,}+(?!.*`)|~{3,}+)(.*)")
# Repetitions are bounded, because the input is untrusted.
LINK_TARGET = r"""\((?:[^()\n\\"]++|"[^"\n]{0,500}+"(?=\))|\\.|\([^()\n]*+\)|"){0,100}+\)"""
LINK_TEXT = rf"(?:[^\[\]\\`]++|\\.|`[^`\n]{{0,500}}+`|`|\[[^\[\]]*+\](?:{LINK_TARGET})?+){{0,100}}+"
LINK_PATTERN = re.compile(rf"!?\[(?P<text>{LINK_TEXT})\]{LINK_TARGET}", re.DOTALL)
_INLINE_PATTERN = re.compile(
    r"(?=[`\\!\[d])(?:"
    r"(?P<ticks>`++)(?:[^`\n]++|\n(?!\n)|(?!(?P=ticks)(?!`))`++){0,20}+(?P=ticks)|`++"
    r"|(?P<underscore>(?<=[^\W_])(?:\\_)++(?=[^\W_]))|\\."
    rf"|{LINK_PATTERN.pattern}"
    r"|(?P<data>\bdata:[a-z]{1,20}/[\w.+-]{1,80}(?:;[\w=-]{1,40}){0,4},[^\s\"'<>)]++))",
    re.DOTALL,
)
_PERMALINK_TEXTS = frozenset({"¶", "#", "§", "\u200b", "🔗"})


def mark_code_lines(lines: Iterable[str]) -> list[str]:
    """Return `lines` with CODE_MARKER before each line of a fenced or an indented code block."""
    marked_lines = []
    open_fence = ""
    max_closing_indent = 0
    is_in_list = is_in_paragraph = False
    for line in lines:
        match = _FENCE_PATTERN.match(line) if "```" in line or "~~~" in line else None
        is_code = True
        if open_fence:
            if (
                match
                and match[2].startswith(open_fence)
                and len(match[1]) <= max_closing_indent
                and not (match[3].strip() or match[1].strip("> \t"))
            ):
                open_fence = ""
        elif match:
            open_fence, max_closing_indent = match[2], len(match[1]) + 3
        elif not line or line.isspace():
            is_code = is_in_paragraph = False
        elif is_in_list or is_in_paragraph or not line.startswith(("    ", "\t")):
            if LIST_ITEM_PATTERN.match(line):
                is_in_list = True
            elif not is_in_paragraph and not line[0].isspace():
                is_in_list = False
            is_code, is_in_paragraph = False, line[0] != "#"
        marked_lines.append(CODE_MARKER + line if is_code else line)
    return marked_lines


def strip_inline_targets(prose: str) -> str:
    """Replace each link and image with its text, and remove `data:` URIs. Code spans are unchanged.

    An underscore within a word loses its escape, which CommonMark does not require and a search cannot match.
    """
    if "](" not in prose and "data:" not in prose and "\\_" not in prose:
        return prose
    return _INLINE_PATTERN.sub(_replace_inline_match, prose)


def strip_targets(marked_lines: Iterable[str]) -> str:
    """Join a result of `mark_code_lines`, applying `strip_inline_targets` outside code blocks."""
    return "\n".join(
        "".join(lines)[1:] if is_code else strip_inline_targets("\n".join(lines))
        for is_code, lines in groupby(marked_lines, lambda line: line[:1] == CODE_MARKER)
    )


def _replace_inline_match(match: re.Match[str]) -> str:
    if match["underscore"]:
        return match[0].replace("\\", "")
    if (text := match["text"]) is None:
        return "" if match["data"] else match[0]
    if text in _PERMALINK_TEXTS:
        return ""
    # Firecrawl ends a line inside link text with backslashes.
    return strip_inline_targets(text.replace("\\\\\n", " ").replace("\\\n", " "))
