from html import escape

import pytest
import turbohtml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crawlmon.documents.charsets import decode_body
from crawlmon.documents.conversion import convert_body, detect_media_type
from crawlmon.documents.html import convert_html
from crawlmon.documents.html_residue import remove_html_residue
from crawlmon.documents.links import Link, resolve_url
from tests.support.web_site import SAMPLE_PDF

PAGE_URL = "https://site.test/docs/page?x=/1"
JAPANESE = "これは日本語の文章です。文字コードを自動的に判定します。①"
RUSSIAN = "Это обычный русский текст, который нужно прочитать без ошибок."
FRENCH = "Le café près de la forêt coûte 5 € à Noël."


@pytest.mark.parametrize(
    ("reference", "expected_url"),
    [
        ("", PAGE_URL),
        ("#top", PAGE_URL),
        ("?y=2", "https://site.test/docs/page?y=2"),
        (" ../a\nb c ", "https://site.test/ab%20c"),
        ("..\\é", "https://site.test/%C3%A9"),
        ("HTTP://user:password@Bücher.test:80", "http://xn--bcher-kva.test/"),
        ("//other.test/a;jsessionid=1?utm_source=x&id=%2F1%262", "https://other.test/a?id=/1%262"),
        ("javascript:void(0)", None),
        ("http://[bad", None),
        ("http://host:99999/", None),
    ],
)
def test_resolve_url_returns_canonical_form(reference, expected_url):
    assert resolve_url(reference, PAGE_URL) == expected_url


@given(st.sampled_from(["", "//", "http://"]), st.text("a.:/?#@[]%2f\\ é\x00&;="))
def test_resolve_url_is_idempotent(prefix, suffix):
    url = resolve_url(prefix + suffix, PAGE_URL)
    assert url is None or resolve_url(url) == url


@pytest.mark.parametrize(
    ("text", "codec", "header_charset", "meta_charset"),
    [
        (JAPANESE, "cp932", "Shift_JIS", ""),
        (JAPANESE, "cp932", "", "shift_jis"),
        (JAPANESE, "cp932", "utf-8", "shift_jis"),
        (JAPANESE, "cp932", "", ""),
        (JAPANESE[:-1], "iso-2022-jp", "iso-2022-jp", ""),
        (JAPANESE, "utf-8", "iso-8859-1", "euc-jp"),
        (JAPANESE, "utf-16", "utf-8", ""),
        (RUSSIAN, "cp1251", "utf-8", "utf-8"),
        (RUSSIAN, "koi8-r", "koi8-r", "windows-1251"),
        (FRENCH, "cp1252", "iso-8859-1", ""),
        (FRENCH, "cp1252", "no-such-charset", ""),
    ],
)
def test_decode_body_recovers_text(text, codec, header_charset, meta_charset):
    html = f'<meta charset="{meta_charset}"><p>{text}'
    assert decode_body(html.encode(codec), header_charset) == html


def test_decode_body_keeps_utf8_with_damaged_byte():
    assert decode_body(RUSSIAN.encode() + b"\xd0", "utf-8") == RUSSIAN + "\ufffd"


@pytest.mark.parametrize(
    "html",
    [
        '<pre class="language-go">CODE</pre>',
        '<pre><code class="hljs lang-go">CODE</code></pre>',
        '<pre data-language="go">CODE</pre>',
        '<div class="highlight-go"><div class="highlight"><pre>CODE</pre></div></div>',
    ],
)
def test_code_block_keeps_language_and_text(html):
    markdown = convert_html(html.replace("CODE", "<span>a</span> &lt;- *b\n\tc"), PAGE_URL).markdown
    assert markdown == "```go\na <- *b\n\tc\n```"


@pytest.mark.parametrize(
    ("html", "expected_markdown"),
    [
        (
            "<caption>Sizes</caption><tr><th colspan=2>A<th>B<tr><td rowspan=2>1<td>2<td>3<tr><td>4",
            "Sizes\n\n| A |  | B |\n| --- | --- | --- |\n| 1 | 2 | 3 |\n|  | 4 |  |",
        ),
        (
            "<tr><th>A<tr><td><pre>a_b | *c*\n  &lt;d></pre>",
            "| A |\n| --- |\n| <pre>a_b \\| &#42;c&#42;&#10; &#32;&#60;d></pre> |",
        ),
        ("<td>Menu<td><h1>Title</h1><table><th>A</table>", "Menu\n\n# Title\n\n| A |\n| --- |"),
        ("<td>1<td><pre>a\nb</pre>", "1\n\n```\na\nb\n```"),
        ("<tr><td colspan=999999999999>A<tr><td>B", "A\n\nB"),
    ],
    ids=["spans", "code_in_cell", "layout", "line_numbers", "huge_span"],
)
def test_table_becomes_pipe_table_or_blocks(html, expected_markdown):
    assert convert_html(f"<table>{html}</table>", PAGE_URL).markdown == expected_markdown


def test_markdown_keeps_structure_and_drops_non_content():
    content = convert_html(
        """<base href="/base/"><nav><a href="menu"><img src="m.png" alt="Menu"></a></nav>
        <h2 id="x">Title<a class="headerlink" href="#x">¶</a></h2><p hidden>Hidden</p>
        <div role="tabpanel" hidden>Tab</div><script>code()</script>
        <table><tr><th>A<th>B<tr><td>1|2<td><a href="b#c">link</a></table>
        <p><img src="data:image/png;base64,AAAA" alt="Inline"> <img src="i.png">
        <a href="javascript:x">JS</a>""",
        PAGE_URL,
    )
    assert content.markdown.split("\n\n") == [
        "## Title",
        "Tab",
        "| A | B |\n| --- | --- |\n| 1\\|2 | [link](https://site.test/base/b#c) |",
        "Inline ![](https://site.test/base/i.png) JS",
    ]
    assert content.links == [
        Link("https://site.test/base/menu", "Menu"),
        Link("https://site.test/base/b", "link", "c"),
    ]


@pytest.mark.parametrize(
    ("html", "only_main_content", "expected_markdown"),
    [
        ("<p>Banner</p><main>Body</main>", True, "Body"),
        ("<p>Banner</p><main>Body</main>", False, "Banner\n\nBody"),
        ("<p>Body</p><main> </main>", True, "Body"),
    ],
)
def test_main_landmark_selects_content(html, only_main_content, expected_markdown):
    assert convert_html(html, PAGE_URL, only_main_content=only_main_content).markdown == expected_markdown


def convert_file(body, declared_type, name):
    url = f"https://site.test/{name}"
    media_type = detect_media_type(declared_type, url, body)
    return convert_body(body, media_type, "", url, formats=("markdown",), only_main_content=True)


def test_markdown_file_is_kept_verbatim():
    markdown = "# Guide\n\nSee [setup](setup.md), not `[code](x)`.\n"
    content = convert_file(markdown.encode(), "application/octet-stream", "guide.md")
    assert content.markdown == markdown
    assert content.title == "Guide"
    assert content.links == [Link("https://site.test/setup.md", "setup")]


def test_text_file_is_not_parsed_as_html():
    assert convert_file(b"<b>a</b>", "text/plain", "notes").markdown == "<b>a</b>"


def test_pdf_text_and_title_are_extracted():
    content = convert_file(SAMPLE_PDF, "application/octet-stream", "download")
    assert content.markdown == "Annual text"
    assert content.title == "Report"


@pytest.mark.parametrize(
    ("metadata", "expected_title"),
    [(b"/Title(Report)/Producer<FEFFD83D>", "Report"), (b"/Title<FEFFD83D>", "")],
)
def test_pdf_text_is_extracted_despite_lone_surrogate_in_metadata(metadata, expected_title):
    content = convert_file(SAMPLE_PDF.replace(b"/Title(Report)", metadata), "application/pdf", "report.pdf")
    assert (content.markdown, content.title) == ("Annual text", expected_title)


@pytest.mark.parametrize(
    ("html", "expected_markdown"),
    [
        ("<p>10<sup>3</sup> m</p>", "10<sup>3</sup> m"),
        ('<h2 id="x">Title<a href="#x">\u200b</a></h2>', "## Title"),
        ("<div><pre>a</pre><button>Copy</button></div>", "```\na\n```"),
        ('<pre><div><a class="viewcode-back" href="/">[docs]</a>a</div>\nb</pre>', "```\na\nb\n```"),
        ("<pre><div>a</div><div>b</div></pre>", "```\na\nb\n```"),
        (
            '<math><mi>x</mi><annotation encoding="application/x-tex">x_1</annotation></math>'
            '<span class="katex-html">x1</span>',
            "$x_1$",
        ),
    ],
)
def test_convert_html_handles_documentation_generator_markup(html, expected_markdown):
    assert convert_html(html, PAGE_URL).markdown == expected_markdown


@pytest.mark.parametrize(
    ("html", "expected_markdown"),
    [
        ('<p>a</p><a name="x"></a><span></span><p>b</p>', "a\n\nb"),
        ("<p>a<p>&nbsp;<p>b</p><br><br><p>c", "a\n\nb\n\nc"),
        ("<blockquote><p>a</p><a></a><p>b</blockquote><a></a><blockquote>c", "> a\n>\n> b\n\n> c"),
        ("<p>a<br><br>b<p><a></a><p>c", "a  \n\\\nb\n\nc"),
        ("<h2>1.&nbsp;Title</h2>", "## 1.\xa0Title"),
        ("<b><span><em>TIP</em></span> Title</b>", "**_TIP_ Title**"),
        ("<b>a</b> <s>b</s> <b>c&nbsp;</b>d", "**a** ~~b~~ **c**\xa0d"),
        ("a<b>.b</b> c<s>.d</s>", "a.b c<del>.d</del>"),
        ("<code>a.</code><code>b.</code><code>c</code> <code>d</code>", "`a.b.c` `d`"),
        ('<code><a href="/a">b</a></code>', "[`b`](https://site.test/a)"),
    ],
)
def test_markdown_has_no_html_residue(html, expected_markdown):
    assert convert_html(html, PAGE_URL).markdown == expected_markdown


@given(
    st.lists(
        st.sampled_from(["`", "```", "~~~", "\n", "\n\n\n", "\\", "<em>a</em>", "&#160;", " ", ">", "a"])
    ),
    st.sampled_from(["{}", "<blockquote>{}</blockquote>", "<ol><li>{}</ol>"]),
    st.sampled_from(["pre", "code", "span"]),
)
def test_residue_removal_preserves_literal_text(tokens, container, tag):
    html = (
        "<p>`</p><a></a>" + container.format(f"<{tag}>a{escape(''.join(tokens))}a</{tag}>") + "<code>b</code>"
    )
    markdown = turbohtml.parse(html).to_markdown()
    render = MarkdownIt().render
    assert render(remove_html_residue(markdown)) == render(markdown)


@given(
    st.recursive(
        st.sampled_from(["a", ".", " ", "é", "(b)"]),
        lambda children: st.tuples(
            st.sampled_from(["strong", "em", "s"]), st.lists(children, min_size=1)
        ).map(lambda node: f"<{node[0]}>{''.join(node[1])}</{node[0]}>"),
        max_leaves=8,
    )
)
def test_emphasis_replacement_preserves_text(html):
    rendered_html = MarkdownIt().enable("strikethrough").render(remove_html_residue(f"a{html}{html} a"))
    assert turbohtml.parse(rendered_html).text.strip() == turbohtml.parse(f"a{html}{html} a").text
