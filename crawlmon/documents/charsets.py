"""Decodes response bodies whose declared charset may be missing or wrong."""

import codecs
from contextlib import suppress

import turbohtml
from turbohtml.detect import detect

_DETECTION_SAMPLE_BYTES = 64 << 10
_META_PRESCAN_BYTES = 4096
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Browsers decode these charsets as a superset, which Python names differently.
_PYTHON_CODECS = {
    "shift_jis": "cp932",
    "euc-kr": "cp949",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "windows-874": "cp874",
    "iso-8859-8-i": "iso-8859-8",
    "x-mac-cyrillic": "mac-cyrillic",
}


def decode_body(body: bytes, declared_charset: str = "") -> str:
    """Decode by the first of these that fits: byte order mark, UTF-8, `declared_charset`, <meta>, detection.

    UTF-8 precedes the declarations because non-ASCII text in another charset is almost never valid UTF-8.
    """
    for mark, codec in _BYTE_ORDER_MARKS.items():
        if body.startswith(mark):
            return body.decode(codec, "replace")
    # ISO-2022-JP and UTF-16 can be valid UTF-8, but contain ESC or NUL.
    has_escape_sequence = b"\x1b" in body and b"\x1b$" in body  # A one-byte search is much faster.
    if not has_escape_sequence and b"\0" not in body[:_META_PRESCAN_BYTES]:
        with suppress(UnicodeDecodeError):
            return body.decode()
    for charset in (declared_charset, ""):
        with suppress(UnicodeDecodeError, LookupError):
            prefix = turbohtml.parse(body[:_META_PRESCAN_BYTES], encoding=charset or None)
            if prefix.encoding_confidence == "certain":
                return body.decode(_get_codec(prefix.encoding))
    text = body.decode(errors="replace")
    invalid_count = text.count("\ufffd")
    if len(text) - len(text.encode("ascii", "ignore")) >= 4 * invalid_count:
        return text  # UTF-8 with a few damaged bytes.
    sample = body[:_DETECTION_SAMPLE_BYTES].replace(b"charset", b"")  # Detection would obey a wrong <meta>.
    with suppress(LookupError):
        return body.decode(_get_codec(detect(sample).encoding), "replace")
    return text


def _get_codec(charset: str | None) -> str:
    charset = (charset or "utf-8").lower()
    return _PYTHON_CODECS.get(charset, charset)
