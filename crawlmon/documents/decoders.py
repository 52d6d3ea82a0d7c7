"""Selects the decoder for a page's JSON. The store keeps that JSON as the provider sent it."""

from collections.abc import Callable

from crawlmon.documents.apify_format import decode_apify_document
from crawlmon.documents.cloudflare_format import decode_cloudflare_document
from crawlmon.documents.document import Document
from crawlmon.documents.firecrawl_format import decode_firecrawl_document
from crawlmon.model import DocumentFormat

_DECODERS: dict[str, Callable[[bytes | memoryview], Document]] = {
    DocumentFormat.FIRECRAWL: decode_firecrawl_document,
    DocumentFormat.APIFY: decode_apify_document,
    DocumentFormat.CLOUDFLARE: decode_cloudflare_document,
}


def decode_document(raw: bytes | memoryview, document_format: str) -> Document:
    """Decode `raw`. Never raises: invalid JSON gives a document with no content."""
    return _DECODERS[document_format](raw)
