"""Redaction of credentials in a provider's JSON before display or export. Page text is not modified."""

import re

REDACTED_QUERY = "?***"

_STRING_CONTENT_PATTERN = rb'(?:[^"\\]|\\.)*+'
# A quote inside a JSON string is escaped, so these patterns match only object keys, never page text.
# Each starts with a literal quote, not the lookbehind, so that `re` can use its fast prefix search.
_SIGNED_URL_PATTERN = rb'("(?<!\\")downloadUrl"\s*:\s*"https?:(?:\\?/){2}[^/"\\]*+)' + _STRING_CONTENT_PATTERN
_MEDIA_FIELD_PATTERN = (
    rb'"(?<!\\")(?:screenshots?|screenshotUrl|audio|video|pdfs)"\s*:\s*'
    rb'(?:\[(?:\s*"%b(?:"\s*,?)?)++|"%b)' % (_STRING_CONTENT_PATTERN, _STRING_CONTENT_PATTERN)
)
_URL_QUERY_PATTERN = re.compile(rb'("(?<!\\")https?:[^?"]*+\?)' + _STRING_CONTENT_PATTERN)
_HEADERS_PATTERN = rb'("(?<!\\")headers"\s*:\s*)\{(?:[^{}"]|"' + _STRING_CONTENT_PATTERN + rb'")++\}'


def redact_signed_urls(raw: bytes) -> bytes:
    """Mask signed URLs and scrape request headers in `raw`. Valid JSON stays valid."""
    raw = re.sub(_SIGNED_URL_PATTERN, rb"\1/***", raw)
    raw = re.sub(_MEDIA_FIELD_PATTERN, lambda match: redact_url_query(match[0]), raw)
    return re.sub(_HEADERS_PATTERN, rb'\1"***"', raw)


def redact_url_query(raw: bytes) -> bytes:
    """Replace the query of each JSON string in `raw` that is an http or https URL with REDACTED_QUERY."""
    return _URL_QUERY_PATTERN.sub(rb"\1***", raw)
