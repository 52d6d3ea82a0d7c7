"""Converts untrusted HTML to a standalone document that runs no code and loads no resource."""

from html import escape

from turbohtml.clean import OnDisallowed, Policy, sanitize

from crawlmon.utils.urls import resolve_http_url

_TAG_NAMES = """a abbr address article aside b bdi bdo blockquote br caption cite code col colgroup dd del
details dfn div dl dt em figcaption figure footer h1 h2 h3 h4 h5 h6 header hr i img ins kbd li main mark nav
ol p pre q rp rt ruby s samp section small span strong sub summary sup table tbody td tfoot th thead time tr
tt u ul var wbr"""
_POLICY = Policy(
    tags=frozenset(_TAG_NAMES.split()),
    attributes={
        "*": frozenset({"class", "dir", "id", "lang", "title"}),
        "a": frozenset({"href", "name"}),
        "img": frozenset({"alt", "height", "src", "width"}),
        "ol": frozenset({"start"}),
        "td": frozenset({"colspan", "rowspan"}),
        "th": frozenset({"colspan", "rowspan", "scope"}),
        "time": frozenset({"datetime"}),
    },
    url_schemes=frozenset({"http", "https", "mailto", "tel"}),
    on_disallowed_tag=OnDisallowed.STRIP,
    remove_with_content=frozenset({"iframe", "noscript", "script", "style", "svg", "template", "title"}),
)
# `src` is retained for programs. The policy stops a browser from requesting it.
_CONTENT_SECURITY_POLICY = "default-src 'none'; form-action 'none'"
# Without an http base, a browser would resolve "//host/share" against the file: URL of the document.
_FALLBACK_BASE_URL = "https://base.invalid/"


def build_inert_document(html: str, title: str, base_url: str) -> str:
    """Return `html` with only its text, structure and links. Relative links resolve against `base_url`."""
    return (
        f'<!DOCTYPE html>\n<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">\n'
        f'<base href="{escape(resolve_http_url(base_url) or _FALLBACK_BASE_URL)}">\n'
        f"<title>{escape(title)}</title>\n{sanitize(html, _POLICY)}"
    )
