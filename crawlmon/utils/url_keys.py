"""Keys that are equal for the spellings of one URL."""

import re
import string
from urllib.parse import quote, urlsplit

_DEFAULT_PORT_PATTERN = re.compile(r":(?:80|443)\Z")
_INDEX_FILE_PATTERN = re.compile(r"/index\.(?:html?|php)\Z")
_PERCENT_ESCAPE_PATTERN = re.compile(r"%[0-9A-Fa-f]{2}")
# A URL with no escape, query, fragment or uppercase host needs no parsing.
_PLAIN_URL_PATTERN = re.compile(r"https?://([a-z0-9.:-]++)(/[\w./~-]*+)", re.ASCII)
_UNRESERVED_CHARACTERS = frozenset(string.ascii_letters + string.digits + "-._~")
# Only parameters that never select content. `ref`, `source` and `id` do on many sites.
TRACKING_PARAMETER_PATTERN = re.compile(
    r"utm_\w+|gclid|gclsrc|gad_source|gbraid|wbraid|dclid|srsltid|fbclid|msclkid|twclid|ttclid|yclid|igshid"
    r"|li_fat_id|mc_cid|mc_eid|mkt_tok|_ga|_gl|_hsenc|_hsmi|__hstc|__hssc|__hsfp",
    re.IGNORECASE,
)


def compute_url_key(url: str) -> str:
    """Return a key that is equal for the spellings of one page's URL. It is not a fetchable URL.

    Ignores http versus https, `www.`, the host's case, a default port, a trailing slash or index file,
    tracking parameters, parameter order, optional percent-encoding and the fragment. A fragment that starts
    with "/" or "!" is a client-side route, and is kept. Anything but an http or https URL is its own key.
    """
    if match := _PLAIN_URL_PATTERN.fullmatch(url):
        return _build_path_key(match[1], match[2])
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    if parts.scheme not in ("http", "https"):
        return url
    path_key = _build_path_key(parts.netloc.lower(), _normalize_escapes(parts.path))
    parameters = [
        parameter
        for parameter in _normalize_escapes(parts.query).split("&")
        if parameter and not TRACKING_PARAMETER_PATTERN.fullmatch(_get_parameter_name(parameter))
    ]
    query = "?" + "&".join(sorted(parameters, key=_get_parameter_name)) if parameters else ""
    return path_key + query + get_route_suffix(parts.fragment)


def get_route_suffix(fragment: str) -> str:
    """Return "#" and `fragment` if it is a client-side route, and "" if it is an anchor."""
    return f"#{fragment}" if fragment.startswith(("/", "!")) and fragment.strip("/!") else ""


def _build_path_key(authority: str, path: str) -> str:
    host = _DEFAULT_PORT_PATTERN.sub("", authority).removeprefix("www.")
    return f"//{host}{_INDEX_FILE_PATTERN.sub('', path).rstrip('/')}"


def _get_parameter_name(parameter: str) -> str:
    return parameter.partition("=")[0]


def _normalize_escapes(component: str) -> str:
    """Decode unreserved characters, uppercase the other escapes, and encode spaces and non-ASCII text."""

    def normalize_escape(match: re.Match[str]) -> str:
        character = chr(int(match[0][1:], 16))
        return character if character in _UNRESERVED_CHARACTERS else match[0].upper()

    encoded = quote(component, safe=string.punctuation, errors="replace")
    return _PERCENT_ESCAPE_PATTERN.sub(normalize_escape, encoded)
