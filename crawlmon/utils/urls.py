"""Normalization and classification of URLs."""

import ipaddress
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urljoin, urlsplit

from crawlmon.model import CrawlmonError
from crawlmon.model.crawl import get_host
from crawlmon.utils.user_input import strip_delimiters

FILE_EXTENSION_PATTERN = re.compile(
    r"\.(aspx?|avif|bak|bmp|css|csv|docx?|epub|exe|gif|gz|[sx]?html?|ico|ini|ipynb|jpe?g|jsonl?|js|jsp|log|mdx?"
    r"|mov|mp[34]|od[pst]|pdf|php|png|pptx?|py|rar|rst|rtf|sql|svg|tar|tiff?|toml|tsv|txt|wav|web[mp]|xlsx?|xml"
    r"|ya?ml|zip)$",
    re.IGNORECASE,
)
MARKDOWN_LINK_PATTERN = re.compile(
    r"\[[^\[\]]*\]\(<?(https?://(?:[^\s()<>]|\([^\s()]*\))+)>?(?: \"[^\"]*\")?\)"
)

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Matches repeated schemes, and a wrong number of slashes. The last scheme is the one that was pasted.
_SCHEME_PATTERN = re.compile(r"(?:(https?):[/\\]+)+", re.IGNORECASE)
_SCHEME_TYPO_PATTERN = re.compile(r"h?t{1,3}p{1,2}s?([:;/]|$)", re.IGNORECASE)
# A URL in a query value or a path segment, as in the URLs of web archives, is not a second URL.
_SECOND_URL_PATTERN = re.compile(
    r"[\s,;|\w]https?://|[\s,;]www\.|\s[\w-]+(\.[\w-]+)*\.[a-z]{2,}/", re.IGNORECASE
)
_ORIGIN_PREFIX_PATTERN = re.compile(r"[^/?#]*+//[^/?#]*+")
_HOST_PATTERN = re.compile(r"([^\x00-\x2c./:-@\[-^`{-\x7f\s]+\.?)++")


def normalize_url(user_input: str) -> str:
    """Return the http or https URL in `user_input`, or raise CrawlmonError with the cause.

    Without a scheme, it defaults to https, or to http for a private host.
    """
    text = strip_delimiters(user_input)
    if link_match := MARKDOWN_LINK_PATTERN.fullmatch(text):
        text = link_match[1]
    scheme_match = _SCHEME_PATTERN.match(text)
    remainder = text[scheme_match.end() :] if scheme_match else text.removeprefix("//")
    authority = re.split(r"[/?#]", remainder, maxsplit=1)[0]
    if "@" in authority:
        raise CrawlmonError("Remove the username and password from the URL: it is stored as plain text.")
    if cause := _find_url_error(remainder, authority, has_scheme=bool(scheme_match)):
        # A password that contains "?" or "#" ends the authority early, and must not be echoed.
        quoted_text = re.sub(r":[^/@\s]+@", ":…@", user_input.strip()[:200])
        raise CrawlmonError(f"{quoted_text!r} is not an http or https URL: {cause}.")
    default_scheme = "" if scheme_match else "http" if is_private(f"//{authority}") else "https"
    scheme = scheme_match[1].lower() if scheme_match else default_scheme
    return f"{scheme}://{authority.lower()}{remainder[len(authority) :]}"


def normalize_urls(user_inputs: Iterable[str]) -> tuple[str, ...]:
    return deduplicate_urls(map(normalize_url, user_inputs))


def deduplicate_urls(urls: Iterable[str]) -> tuple[str, ...]:
    """Keep the first of equal normalized `urls`. An empty path equals "/"."""
    urls_by_key: dict[str, str] = {}
    for url in urls:
        urls_by_key.setdefault(url.removesuffix("/") if url.count("/") == 3 else url, url)
    return tuple(urls_by_key.values())


def _find_url_error(remainder: str, authority: str, *, has_scheme: bool) -> str:
    """Return why `remainder`, the text after the scheme, is invalid, or "" if it is valid."""
    if _SCHEME_TYPO_PATTERN.match(remainder) or (authority.endswith(":") and "://" in remainder):
        return "it must start with http:// or https://"
    if _SECOND_URL_PATTERN.search(remainder.partition("=http")[0]):
        return "it contains more than one URL"
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff\ufffd]", remainder):
        return "it contains a control character, or bytes that are not UTF-8"
    try:
        parts = urlsplit(f"//{authority}")
        if parts.port == 0:
            return "its port is 0"
    except ValueError:
        return "its host or port is invalid"
    host = parts.hostname or ""
    if ":" in host or host.rstrip(".").rpartition(".")[2].isdigit():
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return "a number is not a host"
    elif not _HOST_PATTERN.fullmatch(host):
        return "its host is invalid" if host else "it has no host"
    elif not has_scheme and remainder == authority and _is_file_name(authority):
        return "it looks like a file name. If it is a host, add https://"
    return ""


def _is_file_name(text: str) -> bool:
    return FILE_EXTENSION_PATTERN.search(text) is not None and not text.lower().startswith("www.")


def get_origin(url: str) -> str:
    """Return the normalized scheme, host and port of `url`, or "" if it has no valid origin."""
    match = _ORIGIN_PREFIX_PATTERN.match(url)
    return _parse_origin(match[0] if match else url)


@lru_cache(maxsize=1024)
def _parse_origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = "" if parts.port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        return ""
    host = parts.hostname or ""
    if not host:
        return ""
    if ":" in host:
        host = f"[{host}]"
    return f"{parts.scheme}://{host}{port}"


def get_site_key(url: str) -> str:
    """Return the host and port of a normalized `url`, without "www."."""
    return url.partition("://")[2].partition("/")[0].removeprefix("www.")


def is_loopback(url: str) -> bool:
    ip_address = _parse_ip_address(url)
    return ip_address.is_loopback if ip_address else get_host(url) == "localhost"


def is_private(url: str) -> bool:
    """Whether the host of `url` is unreachable from the internet, judged without a DNS lookup."""
    if ip_address := _parse_ip_address(url):
        return not ip_address.is_global
    host = get_host(url)
    return "." not in host or host.endswith((".local", ".lan", ".internal", ".localhost", ".home.arpa"))


def _parse_ip_address(url: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(get_host(url))
    except ValueError:
        return None


def resolve_http_url(url: str, base_url: str = "") -> str:
    """Resolve `url` against `base_url`. Return "" unless the result is an http or https URL with a host."""
    try:
        absolute_url = urljoin(base_url, url.strip())
        url_parts = urlsplit(absolute_url)
    except ValueError:
        return ""
    return absolute_url if url_parts.scheme in ("http", "https") and url_parts.hostname else ""
