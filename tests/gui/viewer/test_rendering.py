import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.gui.viewer.rendering import (
    MAX_PART_CHARACTERS,
    TextContent,
    TextFormat,
    format_json_content,
    render_html,
    split_into_parts,
)

_TEXT_FRAGMENTS = [
    *("<img src=x>", "![a](b)", "[a](javascript:x)", "[a](/b 'c')", "<file:///x>", '"', "'", "&", "<br>"),
    *("\n", "\n\n", "\t", "```", "|a|\n|-|\n", "+", "-", "@@ -1 +2 @@", "\\", "\0", "\ud800", "word", ": "),
]


class _TagCollector(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags = []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


@pytest.mark.parametrize("text_format", TextFormat)
@given(st.lists(st.sampled_from(_TEXT_FRAGMENTS), max_size=20).map("".join))
def test_render_html_references_only_http_links(text_format, content):
    for tag, attributes in _TagCollector(
        render_html(content, TextContent(content, text_format, "https://example.com/"))
    ).tags:
        assert tag not in ("img", "link", "style", "script")
        assert set(attributes) <= {"align", "class", "href", "width", "colspan", "cellspacing", "cellpadding"}
        assert attributes.get("href", "https://").startswith("https://")


@pytest.mark.parametrize("repeated_text", ["x", "word ", "line\n", "\n", "a paragraph\n\n"])
def test_split_into_parts_limits_part_size_and_preserves_content(repeated_text):
    content = repeated_text * 50_000
    parts = split_into_parts(TextContent(content, TextFormat.CODE))
    assert "".join(parts) == content
    assert max(map(len, parts)) <= MAX_PART_CHARACTERS


def test_split_into_parts_continues_code_block_in_next_part():
    text = TextContent("```\n" + "# comment\n" * 600 + "```\n\n# Heading", TextFormat.MARKDOWN)
    assert [
        tag for part in split_into_parts(text) for tag, _ in _TagCollector(render_html(part, text)).tags
    ].count("h1") == 1


def test_render_html_falls_back_to_source_above_tag_limit():
    table = "|a" * 50 + "|\n" + "|-" * 50 + "|\n" + "|b|\n" * 100
    assert _TagCollector(render_html(table, TextContent(table, TextFormat.MARKDOWN))).tags == [("pre", {})]


def test_render_html_splits_long_non_ascii_line_without_loss():
    line = "日本語の文章です。" * 700
    markup = render_html(line, TextContent(line, TextFormat.MARKDOWN))
    assert markup.count("<p>") > 3
    assert re.sub(r"</?p>|\n", "", markup) == line


def test_render_html_highlights_changed_words_in_diff():
    markup = render_html(
        "@@ -3,1 +3,1 @@\n-It costs 10 euros.\n+It costs 12 euros.", TextContent("", TextFormat.DIFF)
    )
    assert "Line 3" in markup
    assert "It costs <span class='removed-text'>10</span> euros." in markup
    assert "+ It costs <span class='added-text'>12</span> euros." in markup


def test_format_json_content_returns_invalid_json_unformatted():
    assert format_json_content(b"a=1&b=\xff") == TextContent("a=1&b=\ufffd", TextFormat.CODE)


@pytest.mark.parametrize(
    "raw_json", [b"[" * 5000 + b"]" * 5000, b"[" + b"1," * 400_000 + b"1]"], ids=["deep", "wide"]
)
def test_format_json_content_skips_indentation_above_limits(raw_json):
    assert format_json_content(raw_json).content == raw_json.decode()
