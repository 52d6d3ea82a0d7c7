"""Extracts the text of a PDF."""

from contextlib import closing

import pypdfium2

from crawlmon.documents.content import ConversionError, PageContent


def convert_pdf(body: bytes) -> PageContent:
    """Return one paragraph per PDF page. A scanned page has no text, since there is no OCR."""
    try:
        with closing(pypdfium2.PdfDocument(body)) as document:
            page_texts = []
            for page in document:
                with closing(page):
                    page_texts.append(page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip())
            title, description = _read_metadata(document, "Title"), _read_metadata(document, "Subject")
    except pypdfium2.PdfiumError as error:
        raise ConversionError(f"The PDF cannot be read: {error}") from error
    return PageContent(
        # PDFium reports a hyphen that it removed at a line break as U+0002.
        markdown="\n\n".join(filter(None, page_texts)).replace("\x02", "-"),
        title=title,
        description=description,
    )


def _read_metadata(document: pypdfium2.PdfDocument, key: str) -> str:
    try:
        return str(document.get_metadata_value(key))
    except UnicodeDecodeError:  # pypdfium2 rejects a lone surrogate, which a truncated value can end with.
        return ""
