"""Removes the HTML residue from turbohtml's Markdown: emphasis tags, entities and runs of blank lines.

turbohtml writes all emphasis of a page as HTML tags if one element has no exact Markdown form, and writes
blank lines for each empty inline element between blocks, such as an anchor.
"""

import re

# Group 1 is a fenced code block, with the newline and the list and quote markers that precede it.
_CODE_BLOCK = re.compile(
    r"(\n[ >*+.)0-9-]*+(```++)[\w+#.-]*+(?:\n(?![ >]*+\2$).*+)*+\n[ >]*+\2)", re.MULTILINE
)
# Group 1 is a backslash escape or a code span.
_VERBATIM_TEXT = re.compile(r"(\\[\\`<&*_~]|`(`*+)(?:[^`\n]++|(?!`\2(?!`))`++)++`\2)")
_PLACEHOLDER = "\0"  # The HTML parser never emits it.
_BLANK_LINE = r"\n[ >\xa0]*+\\?$"  # A backslash is a hard line break.
_BLANK_LINES = re.compile(f"{_BLANK_LINE}(?:{_BLANK_LINE})++", re.MULTILINE)
_EMPHASIS_TAG = re.compile(r"(</?(?:strong|em|s)>)")
_SPACE_BEFORE_END_TAG = re.compile(r"(\xa0)(</(?:strong|em|s)>)")
_DELIMITERS = {"strong": ("**", "__"), "em": ("*", "_"), "s": ("~~",)}
_MAX_SKIPPED_TOKENS = 16


def remove_html_residue(markdown: str) -> str:
    """Code blocks and code spans are not modified."""
    parts = _CODE_BLOCK.split(f"\n{markdown}")
    del parts[2::3]
    parts[::2] = map(_clean_prose, parts[::2])
    return "".join(parts).strip("\n")


def _clean_prose(prose: str) -> str:
    if _has_inline_residue(prose):
        blocks = prose.split("\n\n")
        prose = "\n\n".join(_clean_block(block) if _has_inline_residue(block) else block for block in blocks)
    return _BLANK_LINES.sub(_collapse_blank_lines, prose)


def _has_inline_residue(text: str) -> bool:
    return "&#160;" in text or ("<" in text and _EMPHASIS_TAG.search(text) is not None)


def _clean_block(block: str) -> str:
    parts = _VERBATIM_TEXT.split(block)
    del parts[2::3]
    text = _PLACEHOLDER.join(parts[::2]).replace("&#160;", "\xa0")
    parts[::2] = _replace_emphasis_tags(_SPACE_BEFORE_END_TAG.sub(r"\2\1", text)).split(_PLACEHOLDER)
    return "".join(parts)


def _collapse_blank_lines(match: re.Match[str]) -> str:
    """Keep the line with the fewest quote markers, because it ends the most block quotes."""
    return "\n" + min((line.rstrip(" \xa0\\") for line in match[0][1:].split("\n")), key=len)


def _replace_emphasis_tags(prose: str) -> str:
    """Use delimiters that CommonMark's flanking rules accept. Where there are none, keep only the text."""
    tokens = _EMPHASIS_TAG.split(prose)  # Text at even indexes, and tags at odd ones.
    start_indexes: dict[str, list[int]] = {tag: [] for tag in _DELIMITERS}
    for index in range(1, len(tokens), 2):
        open_indexes = start_indexes[tokens[index].strip("</>")]
        if not tokens[index].startswith("</"):
            open_indexes.append(index)
        elif open_indexes:
            start = open_indexes.pop()
            is_redundant = bool(open_indexes)  # An enclosing element has the same tag.
            tokens[start], tokens[index] = (
                ("", "") if is_redundant else _select_delimiters(tokens, start, index)
            )
    return "".join(tokens)


def _select_delimiters(tokens: list[str], start: int, stop: int) -> tuple[str, str]:
    """Return the replacements of the tags at `start` and `stop`. Those between them are already replaced."""
    tag = tokens[start][1:-1]
    edges = (
        (_get_adjacent_character(tokens, start, -1), _get_adjacent_character(tokens, start, 1)),
        (_get_adjacent_character(tokens, stop, 1), _get_adjacent_character(tokens, stop, -1)),
    )
    for delimiter in _DELIMITERS[tag]:
        if all(_can_delimit(delimiter[0], outer, inner) for outer, inner in edges):
            return delimiter, delimiter
    return ("<del>", "</del>") if tag == "s" else ("", "")  # Struck text must not read as valid.


def _get_adjacent_character(tokens: list[str], index: int, step: int) -> str:
    """Return the nearest character in the direction `step`. Skips tags, because they may be removed."""
    for neighbor_index in range(index + step, len(tokens) if step > 0 else -1, step)[:_MAX_SKIPPED_TOKENS]:
        token = tokens[neighbor_index]
        if token and not (neighbor_index % 2 and token.startswith("<")):
            return token[0 if step > 0 else -1]
    return ""


def _can_delimit(delimiter: str, outer_character: str, inner_character: str) -> bool:
    # Adjacent delimiters would merge into one run.
    if not inner_character.strip() or delimiter in (outer_character, inner_character):
        return False
    if inner_character.isalnum():
        return delimiter != "_" or not outer_character.isalnum()
    return not outer_character.isalnum()
