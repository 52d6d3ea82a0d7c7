import pytest

from crawlmon.analysis.clean_text import clean_markdown, format_cleaning_diff, learn_boilerplate_lines
from crawlmon.documents.boilerplate import BoilerplateLines
from crawlmon.documents.markdown_text import strip_inline_targets


def wrap_content(content, index=0):
    return (
        f"| Topic {index} | |\n| --- | --- |\n"
        f"| [Prev](/{index - 1}) | Part {index} [Next](/{index + 1}) |\n\n"
        f"[Section {index}](/section)\n\nWe use cookies.\n\n{content}\n\n"
        f"- Topic {index - 1} [Home](/) Topic {index + 1}\n\nLast updated on 2026-01-{index % 9 + 10}."
    )


def clean_content(content, template="Text {}."):
    lines = learn_boilerplate_lines(wrap_content(template.format(index), index) for index in range(20))
    return clean_markdown(wrap_content(content), "Topic 0 - Manual", lines)


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ('See [the guide](/a_(b) "A (title").', "See the guide."),
        ("[![Logo](data:image/png;base64,AAAA)](/) text", "Logo text"),
        ("[`a[0]`](/a) and [two\nlines](/b)", "`a[0]` and two\nlines"),
        ("[Next\\\\\nPage](/next)", "Next Page"),
        (r"read\_all\_\_rows `a\_b` \_private\_", r"read_all__rows `a\_b` \_private\_"),
        ("# Title[¶](#title)", "# Title"),
        ('<img src="data:image/png;base64,AAAA">', '<img src="">'),
    ],
)
def test_clean_markdown_removes_targets(markdown, expected):
    assert clean_markdown(markdown, "", BoilerplateLines()) == expected


@pytest.mark.parametrize(
    "markdown",
    [
        "```\nf[0](x)\n\n\n  data:text/plain,a  \n```",
        "````md\n```\n[a](b)\n```\n[a](b)\n````",
        "- ~~~\n  f[0](x)\n  ~~~",
        "> ```\n> f[0](x)\n> ```",
        "Text.\n\n    f[0](x)",
        "Call `f[0](x)` or `` ` g[1](y) ``.",
        "Escaped \\[a](b), and metadata:a/b,c.",
        "",
    ],
)
def test_clean_markdown_preserves_code_and_literal_text(markdown):
    assert clean_markdown(markdown, "", BoilerplateLines()) == markdown


def test_clean_markdown_removes_navigation_with_varying_labels():
    assert clean_content("# Title\n\nWe use cookies.\n\nBody.") == "# Title\n\nWe use cookies.\n\nBody."


def test_clean_markdown_keeps_page_of_links():
    assert clean_content("- [One](/1)\n- [Two](/2)\n- [Three](/3)") == "- One\n- Two\n- Three"


def test_clean_markdown_keeps_repeated_code_heading_and_varying_price():
    template = "## Name\n\nItem {0}.\n\nPrice: ${0}\n\n```\npip install a\n```"
    assert clean_content(template.format(3), template) == template.format(3)


def test_clean_markdown_keeps_repeated_heading_with_permalink():
    template = "## Overview[¶](#overview)\n\nItem {}."
    assert clean_content(template.format(3), template) == "## Overview\n\nItem 3."


@pytest.mark.parametrize(
    "template",
    [
        "# Item {}\n\n$19.99\n\nIn stock",
        "Auf Lager\n\nItem {}\n\n19,99 €",
        "# 商品{}\n\n1,980円\n\n在庫あり",
        "Item {0}.\n\n| Size {0} | [Buy](/a) |\n| Color {0} | [Buy](/b) |\n| Weight {0} | [Buy](/c) |",
    ],
)
def test_clean_markdown_keeps_repeated_offer_and_listing_beside_boilerplate(template):
    assert clean_content(template.format(3), template) == strip_inline_targets(template.format(3))


@pytest.mark.parametrize("page_count", [2, 19])
@pytest.mark.parametrize("frame", ["{}", "[Home](/) [Shop](/s)\n\n{}\n\n[Terms](/t)\n\n© Example"])
@pytest.mark.parametrize(
    "template",
    [
        "# Mug {}\n\n| Weight | 300 g |\n| --- | --- |\n| Volume | 350 ml |\n\nDishwasher safe",
        "This post is not financial advice.\n\nPost {}.\n\nBy Ann",
        "# Changelog\n\nAll notable changes.\n\n## 1.{}\n\n- Updated dependencies",
        "# 製品{}\n\n火のそばで使用しないでください。",
    ],
)
def test_clean_markdown_keeps_text_that_few_pages_share(template, frame, page_count):
    texts = [frame.format(template.format(index)) for index in range(page_count)]
    assert clean_markdown(texts[1], "", learn_boilerplate_lines(texts)) == template.format(1)


@pytest.mark.parametrize(
    "footer",
    [
        "Example Ltd. All rights reserved.",
        "Example Ltd © 2026",
        "This website uses cookies to count visits.",
        "Was this page helpful?",
    ],
)
def test_clean_markdown_removes_common_footer_of_small_site(footer):
    texts = [f"# Mug {index}\n\nText {index}.\n\n{footer}" for index in range(4)]
    assert clean_markdown(texts[1], "", learn_boilerplate_lines(texts)) == "# Mug 1\n\nText 1."


@pytest.mark.parametrize(
    "template",
    [
        "# Saw {}\n\n**Warning:** wear eye protection.",
        "# Call {}\n\n## Parameters\n\n- handle: an open handle",
        "- Fixed bug {}\n- Updated dependencies",
        "| Size | {} |\n| --- | --- |\n| Material | Steel |",
    ],
)
def test_clean_markdown_keeps_notice_section_and_rows_that_all_pages_share(template):
    assert clean_content(template.format(3), template).startswith(template.format(3))


def test_clean_markdown_keeps_notice_above_title():
    texts = [f"[Home](/)\n\nDeprecated: use version 3.\n\n# Call {index}" for index in range(20)]
    lines = learn_boilerplate_lines(texts)
    assert clean_markdown(texts[1], "Call 1", lines) == "Deprecated: use version 3.\n\n# Call 1"


def test_clean_markdown_removes_pager_with_varying_link_texts():
    pagers = [f"Next: [Topic {index + 1}](/n), Up: [Part {index}](/u)" for index in range(4)]
    texts = [f"{pager}\n\nText {index}.\n\n{pager}" for index, pager in enumerate(pagers)]
    assert clean_markdown(texts[1], "", learn_boilerplate_lines(texts)) == "Text 1."


def test_clean_markdown_removes_breadcrumb_sidebar_and_section_label():
    texts = [
        f"[Home](/)\n\nSection {index % 3}\n\n[Docs](/d) [API](/a)\n\n[Up {index}](/up)\n\n"
        f"# Topic {index}\n\nText {index}.\n\n"
        f"- [Back to {index}](/b)\n- [Contents](/c)\n- Next: [Topic {index}](/n)\n\n© Example"
        for index in range(9)
    ]
    assert clean_markdown(texts[4], "Topic 4", learn_boilerplate_lines(texts)) == "# Topic 4\n\nText 4."


def test_clean_markdown_removes_unique_label_before_menu_and_trailing_table_of_contents():
    texts = [
        f"[Home](/)\n\nSection {index}\n\n[A](/a) [B](/b) [C](/c)\n\n## Part {index}\n\nText {index}.\n\n"
        f"- [Other {index}](/other#a)\n\n- [Part {index}](#part)\n\nFooter"
        for index in range(9)
    ]
    assert clean_markdown(texts[4], "", learn_boilerplate_lines(texts)) == "## Part 4\n\nText 4.\n\n- Other 4"


def test_learned_lines_have_hysteresis():
    def learn_lines(banner_count, previous=None, banner="[Banner](/)"):
        texts = [f"Menu\n{banner * (index < banner_count)}\nText {index}" for index in range(100)]
        return learn_boilerplate_lines(texts, previous)

    assert learn_lines(11, learn_lines(9)).template == {"Menu"}
    assert learn_lines(9, learn_lines(11)).template == {"Menu", "Banner"}
    assert learn_lines(0, learn_lines(11)).template == {"Menu"}
    assert learn_lines(11, learn_lines(11), "[Sale](/)").template == {"Menu", "Sale"}
    assert learn_lines(91, learn_lines(89, banner="Note"), "Note").template == {"Menu"}


def test_cleaning_diff_marks_removed_text():
    diff = format_cleaning_diff("Menu\nSee [a](/a).\nText.", "", BoilerplateLines(frozenset({"Menu"})))
    assert diff.split("\n") == ["-Menu", "-See [a](/a).", "+See a.", " Text."]
