import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlmon.documents.decoders import decode_document
from crawlmon.documents.links import resolve_url
from crawlmon.documents.markdown_links import find_markdown_links
from crawlmon.documents.markdown_text import CODE_MARKER, mark_code_lines
from crawlmon.documents.page_links import extract_links
from crawlmon.model import DocumentFormat
from crawlmon.utils.url_keys import compute_url_key

PAGE_URL = "https://docs.test/guide/page"


def extract_fields(document_format=DocumentFormat.FIRECRAWL, **fields):
    document = decode_document(json.dumps(fields).encode(), document_format)
    return extract_links(document, document_format, PAGE_URL)


def list_links(page_links):
    return [
        (link.url.removeprefix("https://docs.test") + (link.fragment and f"#{link.fragment}"), link.text)
        for link in page_links.links
    ]


@pytest.mark.parametrize(
    ("markdown", "expected_links"),
    [
        ("[A](a) [B](../b#c) [C](#d)", [("/guide/a", "A"), ("/b#c", "B"), ("/guide/page#d", "C")]),
        ('[A](/a "Title (1)") [B](</b c>)', [("/a", "A"), ("/b%20c", "B")]),
        (r"[A](/a_(b)) [B](/c_\(d\))", [("/a_(b)", "A"), ("/c_(d)", "B")]),
        ("[A](/a?b=1&amp;c=2&copy=3)", [("/a?b=1&c=2&copy=3", "A")]),
        (r"[**Bold** `a[0]` b\_c](/a)", [("/a", "Bold a[0] b_c")]),
        ("[`*args`](/a)", [("/a", "*args")]),
        ("[One\\\\\n\\\\\ntwo](/a)", [("/a", "One two")]),
        ("![Image](/a.png) [![Logo](/b.png)](/c)", [("/c", "Logo")]),
        ("[A](https://BÜCHER.test:443/é)", [("https://xn--bcher-kva.test/%C3%A9", "A")]),
        ("<https://other.test/a>", [("https://other.test/a", "https://other.test/a")]),
        ("See [a][1].\n\n[1]: /a\n[^2]: /note", [("/a", "")]),
        ("[A](mailto:a@docs.test) [B](javascript:void(0)) [C](http://[)", []),
        ("`[A](/a)` ``b ` [B](/b)`` \\[C](/c)", []),
        ("```\n[A](/a)\n```\n\n    [B](/b)\n\n~~~\n[C](/c)\n~~~", []),
        ("- Item\n\n    [A](/a)", [("/a", "A")]),
    ],
)
def test_markdown_links_are_resolved_outside_code(markdown, expected_links):
    assert list_links(extract_fields(markdown=markdown)) == expected_links


def test_link_list_adds_navigation_and_removes_false_relative_links():
    page_links = extract_fields(
        markdown="[A](/a) handlers[0](event) [B](https://other.test/)",
        links=["https://docs.test/a", "https://docs.test/menu", 7],
    )
    assert list_links(page_links) == [("/a", "A"), ("https://other.test/", "B"), ("/menu", "")]
    assert (page_links.is_complete, page_links.anchors) == (True, None)


@pytest.mark.parametrize(
    ("document_format", "field_name", "expected_anchors"),
    [
        (DocumentFormat.FIRECRAWL, "rawHtml", ["b", "c"]),
        (DocumentFormat.CLOUDFLARE, "html", ["b", "c"]),
        (DocumentFormat.FIRECRAWL, "html", None),
        (DocumentFormat.APIFY, "html", None),
    ],
)
def test_only_full_html_has_anchors(document_format, field_name, expected_anchors):
    html = '<base href="/v2/"><a href="a" id="b">A</a><a name="c"></a><code>&lt;a href="d"></code>'
    page_links = extract_fields(document_format, markdown="[E](/e)", **{field_name: html})
    assert (list_links(page_links), page_links.anchors) == ([("/v2/a", "A")], expected_anchors)


@settings(max_examples=300)
@given(st.from_regex(r"//[a1.-]{1,6}(:(80|443|8080|65536|0080))?(/[aZ._~/-]{0,6})?", fullmatch=True))
def test_absolute_url_resolves_like_its_scheme_relative_form(reference):
    assert resolve_url(f"https:{reference}") == resolve_url(reference, PAGE_URL)


@settings(max_examples=300)
@given(
    st.from_regex(r"(/|(\.\./){0,3})[aZ._~/-]{1,8}", fullmatch=True),
    st.sampled_from(
        [PAGE_URL, "https://docs.test", "https://docs.test?a=/b", "http://docs.test/é//a/?b", ""]
    ),
)
def test_plain_reference_resolves_like_one_that_is_parsed(reference, base_url):
    assert resolve_url(reference, base_url) == resolve_url(f"{reference}?", base_url)


@given(st.from_regex(r"https?://(www\.)?a(:80|:81)?/(a|index\.html|/|\.){0,4}", fullmatch=True))
def test_plain_url_has_the_key_of_one_that_is_parsed(url):
    assert compute_url_key(url) == compute_url_key(f"{url}#")


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(["", "", "- [A](/a)", "    [B](/b)", "  [C](/c)", "[D](/d)", "~~~"]), max_size=10
    )
)
def test_markdown_links_are_those_of_the_lines_that_are_not_code(lines):
    prose_lines = [line for line in mark_code_lines(lines) if not line.startswith(CODE_MARKER)]
    expected_links = [(f"/{letter.lower()}", letter) for letter in "".join(prose_lines) if letter.isupper()]
    assert find_markdown_links("\n".join(lines)) == expected_links
