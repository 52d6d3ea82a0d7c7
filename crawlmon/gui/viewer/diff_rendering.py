"""Renders a unified diff as HTML, with the changed words highlighted."""

import html
import re
from itertools import zip_longest


def render_diff(lines: list[str]) -> str:
    paragraphs: list[str] = []
    removed_lines: list[str] = []
    added_lines: list[str] = []
    for line in [*lines, ""]:
        if line.startswith("+"):
            added_lines.append(line[1:])
            continue
        if added_lines or not line.startswith("-"):
            paragraphs += _render_changed_lines(removed_lines, added_lines)
            removed_lines, added_lines = [], []
        if line.startswith("-"):
            removed_lines.append(line[1:])
        elif hunk_match := re.match(r"@@ -[\d,]+ \+(\d{1,12})", line):
            paragraphs.append(f"<p class='hunk'>Line {max(int(hunk_match[1]), 1):,}</p>")
        elif line.startswith("\\"):
            paragraphs.append(f"<p>{html.escape(line[1:])}</p>")
        elif line:
            paragraphs.append(f"<p class='context'>  {html.escape(line[1:])}</p>")
    return "".join(paragraphs)


def _render_changed_lines(removed_lines: list[str], added_lines: list[str]) -> list[str]:
    pairs = list(zip_longest(removed_lines, added_lines, fillvalue=""))
    return [
        *(
            f"<p class='removed'>\u2212 {_highlight_changes(old_line, new_line, 'removed-text')}</p>"
            for old_line, new_line in pairs[: len(removed_lines)]
        ),
        *(
            f"<p class='added'>+ {_highlight_changes(new_line, old_line, 'added-text')}</p>"
            for old_line, new_line in pairs[: len(added_lines)]
        ),
    ]


def _highlight_changes(line: str, other_line: str, css_class: str) -> str:
    """Escape `line`, and apply `css_class` to the text between its common affixes with `other_line`.

    Nothing is highlighted if that text is at least two thirds of `line`.
    """
    tokens = re.findall(r"\w+|.", line)
    other_tokens = re.findall(r"\w+|.", other_line)
    prefix_length = _get_common_prefix_length(tokens, other_tokens)
    suffix_start = len(tokens) - _get_common_prefix_length(
        tokens[prefix_length:][::-1], other_tokens[prefix_length:][::-1]
    )
    prefix = html.escape("".join(tokens[:prefix_length]))
    changed_text = html.escape("".join(tokens[prefix_length:suffix_start]))
    suffix = html.escape("".join(tokens[suffix_start:]))
    if len(prefix + suffix) > len(changed_text) / 2:
        return f"{prefix}<span class='{css_class}'>{changed_text}</span>{suffix}"
    return prefix + changed_text + suffix


def _get_common_prefix_length(tokens: list[str], other_tokens: list[str]) -> int:
    pairs = enumerate(zip(tokens, other_tokens, strict=False))
    return next(
        (index for index, (token, other_token) in pairs if token != other_token),
        min(len(tokens), len(other_tokens)),
    )
