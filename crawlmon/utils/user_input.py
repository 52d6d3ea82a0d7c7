"""Normalization of the job ids and secrets that come from the window, the CLI or the environment."""

import re

from crawlmon.model import CrawlmonError, SecretKind

_WHITESPACE = " \t\r\n\u00a0\u3000\ufeff\u200b\u200e\u200f\u202a\u202c\u2060"
_QUOTES = "\"'`“”„\u2018\u2019«»"
_LEADING_CHARACTERS = f"{_WHITESPACE}{_QUOTES}<"
_TRAILING_CHARACTERS = f"{_WHITESPACE}{_QUOTES.replace("'", '')}>,;\uff0c。"
_MAX_JOB_ID_LENGTH = 200

_DOMAIN_PATTERN = re.compile(r"([\w-]+\.)+[^\W\d_]{2,}")
_UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_JOB_ROUTE_PATTERN = re.compile(r"/(?:crawl|job|run|task)s?/(?:status/)?([^/]*\d[^/]*)")
_JOB_ID_LABEL_PATTERN = re.compile(r"^(job[ _]?)?id[\"']?\s*[:=]\s*", re.IGNORECASE)
_API_KEY_PREFIX_PATTERN = re.compile(
    r"^(?:(?i:authorization:\s*)?(?i:bearer)\s+|(export )?[A-Z_]+_(KEY|TOKEN)=)"
)


def strip_delimiters(user_input: str) -> str:
    """Remove the whitespace, quotes, brackets and separators that are copied along with a URL or an id."""
    text = user_input.lstrip(_LEADING_CHARACTERS).rstrip(_TRAILING_CHARACTERS)
    if text.endswith("'") and user_input.lstrip(_WHITESPACE).startswith("'"):
        text = text[:-1]
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    return text


def normalize_job_reference(user_input: str) -> str:
    """Return the job id or URL in `user_input`, which may be a line of JSON such as `"id": "…",`."""
    reference = strip_delimiters(_JOB_ID_LABEL_PATTERN.sub("", strip_delimiters(user_input)))
    return reference.rstrip(".'")


def extract_job_id(reference: str) -> str:
    """Return `reference` if it is an id, the id in it if it is a status URL, and otherwise ""."""
    if "/" not in reference:
        return "" if _DOMAIN_PATTERN.fullmatch(reference) else reference
    if route_match := _JOB_ROUTE_PATTERN.search(re.split(r"[?#]", reference)[0]):
        return route_match[1]
    uuid_match = _UUID_PATTERN.search(reference)
    return uuid_match[0] if uuid_match else ""


def validate_job_id(job_id: str, user_input: str) -> None:
    if not (job_id.isprintable() and re.fullmatch(rf"[^\s\"',/]{{1,{_MAX_JOB_ID_LENGTH}}}", job_id)):
        raise CrawlmonError(
            f"{user_input.strip()[:_MAX_JOB_ID_LENGTH]!r} is neither a job ID nor a job status URL."
        )


def strip_secret(kind: SecretKind, user_input: str) -> str:
    """Remove whitespace and quotes and, from an API key, a `Bearer` or `NAME_KEY=` prefix."""
    secret = _strip_paired_quotes(user_input)
    if kind is SecretKind.API_KEY:
        secret = _strip_paired_quotes(_API_KEY_PREFIX_PATTERN.sub("", secret))
    return secret


def normalize_secret(kind: SecretKind, user_input: str) -> str:
    """Like `strip_secret`, but raise CrawlmonError if the secret contains an invalid character."""
    secret = strip_secret(kind, user_input)
    is_header_value = kind is not SecretKind.SIGNING_SECRET
    if not secret.isprintable() or (is_header_value and not secret.isascii()):
        raise CrawlmonError(f"The {kind.label} contains a control or non-ASCII character. Copy it again.")
    return secret


def _strip_paired_quotes(text: str) -> str:
    text = text.strip(_WHITESPACE)
    if len(text) > 1 and text[0] in _QUOTES and (text[-1] == text[0] or text[-1] in "“”\u2019»"):
        return text[1:-1].strip(_WHITESPACE)
    return text
