"""Renders untrusted text as HTML that Qt lays out quickly, with no references except http(s) links."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from crawlmon.gui.viewer.diff_rendering import render_diff
from crawlmon.utils.lenient_json import JSON_ERRORS, parse_with_repair
from crawlmon.utils.urls import resolve_http_url

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Qt lays out a part on the GUI thread, so the size of a part bounds how long that thread blocks.
MAX_PART_CHARACTERS = 20_000
_MAX_PART_LINES = 400
_MAX_PART_TAGS = 3000
_MAX_JSON_DEPTH = 40
_MAX_JSON_TOKENS = 300_000
_CODE_FENCE_PATTERN = re.compile(r"^ {0,3}(?:```|~~~)[^`\n]*$", re.MULTILINE)
_JSON_TOKEN_PATTERN = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)(\s*:)?|(-?\d[\d.eE+-]*|true|false|null)|[<>&]')
_JSON_STRUCTURE_PATTERN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?P<open>[\[{])|(?P<close>[\]}])|,')
_LONG_LINE_PATTERN = re.compile(r"^.{1500,}", re.MULTILINE)
_LINE_CHUNK_PATTERN = re.compile(r".{1000,1500}[ 。]|.{1,1500}")
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufdd0\ufdd1\ufffc]")


class TextFormat(Enum):
    MARKDOWN = auto()
    PLAIN_TEXT = auto()
    CODE = auto()
    JSON = auto()
    DIFF = auto()
    FIELDS = auto()


# Per format, a separator that renders as a line break without changing how the rest of the line is parsed.
_LINE_SEPARATORS = {TextFormat.MARKDOWN: "\n\n", TextFormat.JSON: "\u2029", TextFormat.DIFF: "\u2029"}


class TextContent(NamedTuple):
    content: str
    text_format: TextFormat = TextFormat.PLAIN_TEXT
    base_url: str = ""  # The base for resolving relative links.


def format_json_content(raw_bytes: bytes) -> TextContent:
    """Return `raw_bytes` indented if it is JSON within the indentation limits, otherwise unformatted."""
    if _can_be_indented(raw_bytes):
        with suppress(*JSON_ERRORS):
            return TextContent(
                parse_with_repair(msgspec.json.format, raw_bytes).decode(errors="replace"), TextFormat.JSON
            )
    return TextContent(raw_bytes.decode(errors="replace"), TextFormat.CODE)


def _can_be_indented(raw_bytes: bytes) -> bool:
    """Check `_MAX_JSON_DEPTH` and `_MAX_JSON_TOKENS`. Indented output grows as depth times token count."""
    depth = 0
    for token_index, token in enumerate(_JSON_STRUCTURE_PATTERN.finditer(raw_bytes)):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        if depth > _MAX_JSON_DEPTH or token_index > _MAX_JSON_TOKENS:
            return False
    return True


def format_fields_content(sections: dict[str, Iterable[tuple[str, object]]]) -> TextContent:
    """Format `sections`, which maps headings to (name, value) pairs. Omits empty values and sections."""

    def format_field(name: str, value: object) -> str:
        value_text = (
            value
            if isinstance(value, str)
            else msgspec.json.format(msgspec.json.encode(value).decode(), indent=0)
        )
        return f"{' '.join(name[:200].split()) or '""'}\t{value_text.replace('\n', ' ')}"

    lines: list[str] = []
    for heading, fields in sections.items():
        if field_lines := [format_field(name, value) for name, value in fields if value not in (None, "")]:
            if heading:
                lines.append(f"\t{heading}")
            lines += field_lines
    return TextContent("\n".join(lines), TextFormat.FIELDS)


def split_into_parts(text: TextContent) -> list[str]:
    """Split `text` into independently renderable parts, at paragraph boundaries where possible."""
    content = text.content
    parts = []
    start = 0
    is_in_code_block = False
    while start < len(content):
        part = content[start : start + MAX_PART_CHARACTERS]
        if not part.isascii():  # Non-ASCII text is slower to shape, so limit its UTF-8 length.
            part = part[: len(part) * MAX_PART_CHARACTERS // len(part.encode(errors="replace"))]
        if part.count("\n") > _MAX_PART_LINES:
            part = "\n".join(part.split("\n", _MAX_PART_LINES)[:_MAX_PART_LINES]) + "\n"
        if start + len(part) < len(content):
            break_offsets = (
                part.rfind(separator, len(part) // 2) + len(separator) for separator in ("\n\n", "\n", " ")
            )
            part = part[: next((offset for offset in break_offsets if offset > 2), len(part))]
        start += len(part)
        parts.append(f"```\n{part}" if is_in_code_block else part)
        if text.text_format is TextFormat.MARKDOWN and ("```" in part or "~~~" in part):
            is_in_code_block ^= len(_CODE_FENCE_PATTERN.findall(part)) % 2 == 1
    return parts or [""]


def render_html(part: str, text: TextContent) -> str:
    part = _UNPRINTABLE_PATTERN.sub("\ufffd", part.replace("\r\n", "\n").replace("\r", "\n"))
    separator = _LINE_SEPARATORS.get(text.text_format, "\n")
    part = _LONG_LINE_PATTERN.sub(lambda line_match: _split_long_line(line_match[0], separator), part)
    match text.text_format:
        case TextFormat.MARKDOWN:
            markup = str(_get_markdown_parser().render(part, {"base_url": text.base_url})).strip()
            # Qt omits the border of a table cell that has a `style` attribute.
            markup = markup.replace(' style="text-align:', ' align="')
        case TextFormat.JSON:
            markup = f"<pre>{_JSON_TOKEN_PATTERN.sub(_render_json_token, part)}</pre>"
        case TextFormat.DIFF:
            markup = render_diff(part.split("\n"))
        case TextFormat.FIELDS:
            table_rows = "".join(map(_render_field_row, part.split("\n")))
            markup = f"<table width='100%' cellspacing='0'>{table_rows}</table>"
        case TextFormat.PLAIN_TEXT:
            return f"<p class='prose'>{html.escape(part)}</p>"
        case TextFormat.CODE:
            return f"<pre>{html.escape(part)}</pre>"
    return markup if markup.count("<") <= _MAX_PART_TAGS else f"<pre>{html.escape(part)}</pre>"


def _split_long_line(line: str, separator: str) -> str:
    """Split `line` with `separator`.

    Qt's layout time is quadratic in line length, except for ASCII text with frequent spaces.
    """
    return (
        line
        if line.isascii() and line.count(" ") * 40 > len(line)
        else separator.join(_LINE_CHUNK_PATTERN.findall(line))
    )


def _render_json_token(token: re.Match[str]) -> str:
    if token[2]:
        return f"<span class='name'>{html.escape(token[1])}</span>{token[2]}"
    return f"<span class='number'>{token[3]}</span>" if token[3] else html.escape(token[0])


def _render_field_row(line: str) -> str:
    name, tab, value = map(html.escape, line.partition("\t"))
    if tab and not name:
        return f"<tr><td colspan='2' class='section'>{value}</td></tr>"
    if not tab:  # The continuation of a value that was split across lines.
        value = name
        name = ""
    return f"<tr><td class='label' width='32%'>{name}</td><td class='value' width='68%'>{value}</td></tr>"


@cache
def _get_markdown_parser() -> MarkdownIt:
    """Return a parser that escapes raw HTML and replaces images with their alt text, so Qt loads nothing."""
    from markdown_it import MarkdownIt

    def render_link(token: Token, base_url: str) -> str:
        target_url = resolve_http_url(str(token.attrGet("href")), base_url)
        return f'<a href="{html.escape(target_url)}">' if target_url else "<a>"

    def render_image(token: Token, _: str) -> str:
        return f"<span class='image'>[{html.escape(f'Image: {token.content}'.rstrip(': '))}]</span>"

    def render_code_block(token: Token, _: str) -> str:
        escaped_code = html.escape(token.content.rstrip("\n"))
        cell = f"<td class='code'><pre>{escaped_code}</pre></td>"
        return f"<table width='100%' class='block'><tr>{cell}</tr></table>"

    def create_render_rule(render_token: Callable[[Token, str], str]) -> Callable[..., str]:
        def apply_rule(
            _: object, tokens: Sequence[Token], token_index: int, _options: object, env: dict[str, Any]
        ) -> str:
            return render_token(tokens[token_index], env["base_url"])

        return apply_rule

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # `render_link` validates each URL. If the parser rejected a URL, it would output the Markdown source of
    # the link, which can include the entire data URI of an image.
    vars(parser)["validateLink"] = lambda _: True
    rules: dict[str, Callable[[Token, str], str]] = {
        "link_open": render_link,
        "image": render_image,
        "fence": render_code_block,
        "code_block": render_code_block,
        "table_open": lambda *_: "<table class='grid' cellpadding='5' cellspacing='0'>",
        "text": lambda token, _: _render_text(token.content),
    }
    for token_type, render_token in rules.items():
        parser.add_render_rule(token_type, create_render_rule(render_token))
    return parser


def _render_text(text: str) -> str:
    """Escape `text`, except for line breaks and superscripts, which Markdown has no syntax for."""
    markup = re.sub("&lt;br ?/?&gt;", "<br>", html.escape(text))
    return re.sub("&lt;sup&gt;([^<&]*)&lt;/sup&gt;", r"<sup>\1</sup>", markup)
