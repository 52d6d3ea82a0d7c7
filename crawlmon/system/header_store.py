"""Reads the values of a request's headers from the secret store or the environment."""

import os
import re

from crawlmon.model import CrawlmonError, CrawlRequest
from crawlmon.system.secret_store import KeyringLockedError, SecretStore


class MissingHeaderError(CrawlmonError):
    def __init__(self, header_name: str) -> None:
        super().__init__(
            f"The value of the header {header_name} is not in the keyring or in memory. "
            f"Set {get_header_variable_name(header_name)} where crawlmon runs, or enter it in a new crawl."
        )
        self.header_name = header_name


def get_header_variable_name(header_name: str) -> str:
    return f"CRAWLMON_HEADER_{re.sub(r'[^A-Z0-9]', '_', header_name.upper())}"


def read_header_variable(header_name: str) -> str:
    return os.environ.get(get_header_variable_name(header_name), "").strip()


def read_headers(secret_store: SecretStore, request: CrawlRequest) -> dict[str, str]:
    """Return the value of each of `request.header_names`. Blocks while the keyring shows a prompt.

    A saved value takes precedence over the environment, whose variable may hold the credential of another
    site. Raises MissingHeaderError or KeyringLockedError.
    """
    headers = {name: read_header_variable(name) for name in request.header_names}
    if headers and request.header_entry:
        try:
            saved_headers = secret_store.read_saved(request.header_entry).headers
        except KeyringLockedError:
            if not all(headers.values()):
                raise
        else:
            headers = {name: saved_headers.get(name, value) for name, value in headers.items()}
    if missing_name := next((name for name, value in headers.items() if not value), None):
        raise MissingHeaderError(missing_name)
    return headers
