"""Creation of httpx clients with a shared TLS context and the system proxy."""

import os
import ssl
import time
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from crawlmon.model import PollErrorCode, ProviderError
from crawlmon.utils.lenient_json import coerce_count
from crawlmon.utils.urls import is_private

if TYPE_CHECKING:
    import httpx

_TLS_VARIABLE_NAMES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")


@cache
def get_ssl_context() -> ssl.SSLContext:
    """Raise ProviderError if an environment variable names a TLS file or directory that cannot be used."""
    import httpx

    # httpx reads SSL_CERT_DIR only without SSL_CERT_FILE.
    certificate_directory = "" if os.environ.get("SSL_CERT_FILE") else os.environ.get("SSL_CERT_DIR", "")
    try:
        # OpenSSL ignores a missing directory, and then rejects every server's certificate.
        if certificate_directory and not any(map(os.path.isdir, certificate_directory.split(os.pathsep))):
            raise NotADirectoryError(0, "No such directory")
        return httpx.create_ssl_context()
    except OSError as error:
        variables = [f"{name}={os.environ[name]}" for name in _TLS_VARIABLE_NAMES if os.environ.get(name)]
        if not certificate_directory:
            variables = [variable for variable in variables if not variable.startswith("SSL_CERT_DIR=")]
        cause = "no valid PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        advice = f" Correct or unset {' or '.join(variables)}." if variables else ""
        message = f"The TLS configuration cannot be loaded ({cause}).{advice}"
        raise ProviderError(PollErrorCode.PROVIDER_DOWN, message) from error


def parse_retry_after(header: str, date_header: str = "") -> float | None:
    """Return the delay in seconds, or None if `header` is neither a number nor a date.

    A date is relative to the response's `date_header`, because the local clock can differ from the server's.
    """
    if (seconds := coerce_count(header)) is not None:
        return seconds
    try:
        server_time = parsedate_to_datetime(date_header).timestamp() if date_header else time.time()
        return parsedate_to_datetime(header).timestamp() - server_time
    except ValueError:
        return None


def find_proxy(url: str) -> str | None:
    """Return the URL of the system proxy for `url`. A private host is never proxied."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_private(url) or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def create_http_client(url: str, timeout: float) -> httpx.AsyncClient:
    import httpx

    try:
        return httpx.AsyncClient(
            verify=get_ssl_context(),
            proxy=find_proxy(url),
            trust_env=False,
            timeout=httpx.Timeout(timeout, connect=10),
            headers={"User-Agent": "crawlmon", "Accept-Encoding": "gzip"},
        )
    except ImportError, ValueError, httpx.InvalidURL:  # Their messages may contain the proxy password.
        message = "The system's proxy cannot be used. Set HTTPS_PROXY to an http:// proxy, or set NO_PROXY."
        raise ProviderError(PollErrorCode.PROVIDER_DOWN, message) from None
