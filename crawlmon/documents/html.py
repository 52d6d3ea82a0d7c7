"""Converts HTML to Markdown and extracts its links and metadata."""

import re
from contextlib import suppress
from functools import cache, partial
from itertools import islice

import turbohtml
from turbohtml import Document, Element, Markdown

from crawlmon.documents.content import PageContent
from crawlmon.documents.html_residue import remove_html_residue
from crawlmon.documents.html_tables import CELL_CODE_TAG, format_cell_code, normalize_tables
from crawlmon.documents.links import (
    MAX_LINK_TEXT_CHARACTERS,
    MAX_LINKS_PER_PAGE,
    Link,
    get_encoded_fragment,
    resolve_url,
)

_MAX_METADATA_CHARACTERS = 2000
_MAX_SHELL_TEXT_CHARACTERS = 100
_MAX_REDIRECT_DELAY_SECONDS = 10
_MAX_REDIRECT_NOTICE_CHARACTERS = 500

# Inactive tabs, collapsed sections and React's streamed segments are hidden, but are content.
_NON_CONTENT_SELECTOR = (
    "script, style, template, noscript, svg, iframe, select, textarea, a.headerlink, a.hash-link, "
    "a.viewcode-back, pre button, pre + button, .katex-html, "
    '[hidden]:not([role=tabpanel], [hidden=until-found], [id^="S:"])'
)
_NAVIGATION_SELECTOR = (
    "nav, body > header, body > footer, [role=navigation], [role=banner], [role=contentinfo]"
)
_LANGUAGE_CLASS = re.compile(r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush:\s*)([\w+#.-]+)")
_UNSPECIFIED_LANGUAGES = ("default", "none")
_PERMALINK_TEXTS = ("¶", "#", "§", "🔗", "\u200b")


def _format_superscript(element: Element, markdown: str) -> str:
    """Without the markup, 10 to the power of 3 would become 103. A footnote link is already delimited."""
    return f"<sup>{markdown}</sup>" if markdown.strip() and element.select_one("a") is None else markdown


def _format_math(element: Element, markdown: str) -> str:
    annotation = element.select_one('annotation[encoding="application/x-tex"]')
    if annotation is None:
        return markdown
    tex = _collapse_whitespace(annotation.text).replace("<", r"\lt ")  # "<" could start an HTML tag.
    return f"${tex}$"


_MARKDOWN_OPTIONS = Markdown(
    tables=Markdown.Tables(cell_blocks="text"),
    converters={CELL_CODE_TAG: format_cell_code, "sup": _format_superscript, "math": _format_math},
)


def convert_html(
    html: str, url: str, *, only_main_content: bool = True, keep_html: bool = False
) -> PageContent:
    """Convert the page at `url`. Links and anchors always cover the whole page."""
    document = turbohtml.parse(html, positions=False)
    base_url = _get_base_url(document, url)
    content = _read_structure(document, base_url)
    refresh_url, refresh_fragment, refresh_seconds = _get_meta_refresh(document, base_url)
    if refresh_url in ("", url, base_url):
        refresh_url = ""
    elif Link(refresh_url) not in content.links:
        content.links.append(Link(refresh_url))
    has_scripts = document.select_one("script") is not None
    document.remove(_NON_CONTENT_SELECTOR)
    _resolve_images(document, base_url)
    root = body = document.select_one("body") or document
    content.is_script_shell = has_scripts and _is_nearly_empty(body)
    if only_main_content:
        root = _select_main_content(body)
    for code_block in root.select("pre"):
        _label_code_block(code_block)
        _remove_double_line_breaks(code_block)
    if keep_html:
        content.html = root.html
    _move_links_out_of_code(root)
    _merge_adjacent_code(root)
    normalize_tables(root)
    content.markdown = remove_html_residue(root.to_markdown(_MARKDOWN_OPTIONS))
    if (
        refresh_seconds <= _MAX_REDIRECT_DELAY_SECONDS
        and len(content.markdown) <= _MAX_REDIRECT_NOTICE_CHARACTERS
    ):
        content.redirect_url, content.redirect_fragment = refresh_url, refresh_fragment
    return content


def inspect_html(html: str, url: str) -> PageContent:
    """Like `convert_html`, but returns only the metadata, links and anchors."""
    document = turbohtml.parse(html, positions=False)
    return _read_structure(document, _get_base_url(document, url))


def _get_base_url(document: Document, url: str) -> str:
    # A selector with one tag name uses an index. Other selectors and methods traverse the whole tree.
    return resolve_url(url if document.select_one("base") is None else document.base_url(url)) or url


def _read_structure(document: Document, base_url: str) -> PageContent:
    """Return the metadata, links and anchors. Modifies the links of `document`: see `_resolve_links`."""
    canonical_reference = _get_attribute(document, "link[rel=canonical i]", "href")
    title = document.select_one("title:not(svg title)")
    return PageContent(
        title=_collapse_whitespace(title.text)[:_MAX_METADATA_CHARACTERS] if title else "",
        description=_get_attribute(document, "meta[name=description i]", "content")
        or _get_attribute(document, 'meta[property="og:description"]', "content"),
        language=_get_attribute(document, "html", "lang"),
        robots=_get_attribute(document, "meta[name=robots i]", "content"),
        canonical_url=(canonical_reference and resolve_url(canonical_reference, base_url)) or "",
        anchors=_list_anchors(document),
        links=_resolve_links(document, base_url),
    )


def _get_meta_refresh(document: Document, base_url: str) -> tuple[str, str, float]:
    """Return the target URL, or "" if there is none, its fragment, and the delay in seconds."""
    with suppress(ValueError):
        has_refresh = document.select_one("meta[http-equiv*=refresh i]") is not None
        if has_refresh and (refresh := document.meta_refresh(base_url)):
            return resolve_url(refresh[1], base_url) or "", get_encoded_fragment(refresh[1]), refresh[0]
    return "", "", 0


def _get_attribute(document: Document, selector: str, name: str) -> str:
    element = document.select_one(selector)
    value = element.attr(name) if element is not None else None
    return _collapse_whitespace(value or "")[:_MAX_METADATA_CHARACTERS]


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _list_anchors(document: Document) -> list[str]:
    anchors = [element.attr("id") for element in document.select("[id]")]
    anchors += [element.attr("name") for element in document.select("a[name]")]
    return list(dict.fromkeys(filter(None, anchors)))


def _resolve_links(document: Document, base_url: str) -> list[Link]:
    """Make each `href` absolute in place, remove permalink markers, and return the distinct links."""
    links: dict[Link, None] = {}
    resolve_target = cache(partial(resolve_url, base_url=base_url))  # Many links differ only in the fragment.
    for element in document.select(
        "a[href]" if document.select_one("area") is None else "a[href], area[href]"
    ):
        reference = element.attr("href") or ""
        target, separator, fragment = reference.partition("#")
        url = resolve_target(target + separator)
        if url is None:
            if not reference.startswith(("mailto:", "tel:", "ftp:")):
                del element.attrs["href"]
            continue
        fragment = fragment.strip()
        text = _collapse_whitespace(element.text)
        if fragment and url == base_url and text in _PERMALINK_TEXTS:
            element.extract()
            continue
        element.attrs["href"] = f"{url}#{fragment}" if fragment else url
        links[Link(url, (text or _get_link_label(element))[:MAX_LINK_TEXT_CHARACTERS], fragment)] = None
    for frame in document.select("frame[src]"):
        if (url := resolve_url(frame.attr("src") or "", base_url)) and url != base_url:
            links[Link(url)] = None
    return list(islice(links, MAX_LINKS_PER_PAGE))


def _get_link_label(link: Element) -> str:
    image = link.select_one("img[alt]")
    label = link.attr("aria-label") or (link if image is None else image).attr("alt")
    return _collapse_whitespace(label or "")


def _resolve_images(document: Document, base_url: str) -> None:
    """An image without an HTTP URL, such as a `data:` URI, is replaced by its alternative text."""
    for image in document.select("img"):
        references = filter(None, (image.attr("src"), image.attr("data-src")))
        if url := next(filter(None, (resolve_url(reference, base_url) for reference in references)), None):
            image.attrs["src"] = url
        else:
            image.replace_with(turbohtml.Text(image.attr("alt") or ""))


def _is_nearly_empty(root: Element | Document) -> bool:
    character_count = 0
    for text in root.stripped_strings:
        character_count += len(text)
        if character_count > _MAX_SHELL_TEXT_CHARACTERS:
            return False
    return root.select_one("h1, p, a[href]") is None


def _select_main_content(body: Element | Document) -> Element | Document:
    """Use only the page's own landmarks: article extraction heuristics drop code blocks and tables."""
    candidates = body.select(":is(main, [role=main]):not(main *, [role=main] *)")
    if len(candidates) == 1 and any(candidates[0].stripped_strings):
        return candidates[0]
    body.remove(_NAVIGATION_SELECTOR)
    return body


def _move_links_out_of_code(root: Element | Document) -> None:
    """A code span cannot contain a link, but a link can contain a code span."""
    for code in root.select("code"):
        link = code.select_one("a[href]")
        if link is not None and link.text.strip() == code.text.strip() and code.closest("pre, a") is None:
            code.wrap(Element("a", {"href": link.attr("href") or ""}))


def _merge_adjacent_code(root: Element | Document) -> None:
    """Two code spans cannot be adjacent in Markdown, so the second would remain an HTML element."""
    for code in root.select("code + code"):
        if isinstance(previous := code.previous_sibling, Element):
            previous.extend(list(code.children))
            code.extract()


def _remove_double_line_breaks(code_block: Element) -> None:
    """The end of a <div> that a newline follows would add a blank line to the code."""
    for block in code_block.select("div"):
        if isinstance(sibling := block.next_sibling, turbohtml.Text) and sibling.text.startswith("\n"):
            block.tag = "span"
            for inner_block in block.select(":scope > div"):
                if inner_block.next_sibling is None:
                    inner_block.tag = "span"


def _label_code_block(code_block: Element) -> None:
    """Copy the language from where highlighters put it to the class that turbohtml reads."""
    for element in (*code_block.select("code")[:1], code_block, *islice(code_block.ancestors, 2)):
        if not isinstance(element, Element):
            continue
        match = _LANGUAGE_CLASS.search(element.attr("class") or "")
        language = element.attr("data-language") or element.attr("data-lang") or (match and match[1])
        if language and language not in _UNSPECIFIED_LANGUAGES:
            code_block.attrs["class"] = f"language-{language}"
            return
