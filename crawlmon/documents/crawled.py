"""The document that the built-in crawler stores: Firecrawl's keys, plus the data that a site audit needs."""

from msgspec import Raw, Struct, field

from crawlmon.documents.links import Link


class Redirect(Struct):
    url: str
    status_code: int = field(name="statusCode")


class CrawledMetadata(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """Contains no timestamp or id of the fetch, so that an unchanged page has identical bytes."""

    source_url: str = field(name="sourceURL")
    url: str
    status_code: int
    content_type: str = ""
    title: str = ""
    description: str = ""
    language: str = ""
    canonical_url: str = ""
    robots: str = ""  # The directives of <meta name="robots"> and of the X-Robots-Tag header.
    redirects: list[Redirect] = []  # The responses between `source_url` and `url`.
    redirect_fragment: str = ""  # The fragment that `redirects` lead to, in place of that of a link.
    in_sitemap: bool | None = None
    etag: str = ""
    last_modified: str = ""
    body_hash: str = ""  # Of the inputs of the conversion, so that an identical response skips it.


class CrawledDocument(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    markdown: str
    html: str | None = None
    raw_html: str | None = None
    links: list[str] = []
    link_details: list[Link] = []
    anchors: list[str] = []
    metadata: CrawledMetadata


class ReusedDocument(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """A stored CrawledDocument whose content stays undecoded. Encoding it reproduces the same bytes."""

    markdown: Raw
    html: Raw = Raw()
    raw_html: Raw = Raw()
    links: list[str] = []
    link_details: Raw = Raw()
    anchors: Raw = Raw()
    metadata: CrawledMetadata

    @property
    def has_text(self) -> bool:
        return len(self.markdown) > len(b'""')
