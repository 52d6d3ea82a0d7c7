"""The result of converting a response body, whatever its media type."""

from msgspec import Struct

from crawlmon.documents.links import Link


class ConversionError(Exception):
    """The body is not a readable document of its media type."""


class PageContent(Struct, kw_only=True):
    markdown: str = ""
    html: str | None = None  # The part of the page that `markdown` was converted from.
    raw_html: str | None = None
    title: str = ""
    description: str = ""
    language: str = ""
    canonical_url: str = ""
    robots: str = ""  # The content of <meta name="robots">.
    redirect_url: str = ""  # The target of a page that consists of a <meta> redirect and a short notice.
    redirect_fragment: str = ""  # Of `redirect_url`.
    links: list[Link] = []
    anchors: list[str] = []  # The fragments that identify an element of the page.
    is_script_shell: bool = False  # The page has scripts and almost no text, so it probably needs rendering.
