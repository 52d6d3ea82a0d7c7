"""Blocks connections to private addresses, for requests whose URL comes from untrusted content."""

import ipaddress
import socket
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import AddrInfoType
from aiohttp.abc import AbstractResolver

from crawlmon.net.http_client import find_proxy

_NAT64_NETWORK = ipaddress.IPv6Network("64:ff9b::/96")


class PrivateAddressError(Exception):
    """Not an OSError, so that the HTTP client neither wraps it nor reports it as a connection failure."""


def is_public_address(address: str) -> bool:
    """An IPv6 address that embeds an IPv4 address is public only if the embedded address is."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    if isinstance(parsed, ipaddress.IPv6Address):
        if parsed in _NAT64_NETWORK:
            parsed = ipaddress.IPv4Address(parsed.packed[-4:])
        elif parsed.is_site_local:
            return False
        else:
            parsed = parsed.ipv4_mapped or parsed.sixtofour or parsed
    return parsed.is_global and not parsed.is_multicast and not parsed.is_reserved


@dataclass(frozen=True)
class Network:
    """The resolver, address classification and proxy lookup of an HTTP client. Tests inject their own."""

    resolver: AbstractResolver | None = None  # None selects the system's resolver.
    is_public_address: Callable[[str], bool] = is_public_address
    find_proxy: Callable[[str], str | None] = find_proxy
    # Whether a proxy may be asked for a host that has no local DNS answer, and therefore cannot be checked.
    allow_unresolved_proxied_host: bool = True

    def check_address(self, address: str) -> None:
        if not self.is_public_address(address):
            raise PrivateAddressError(address)

    def create_public_socket(self, address_info: AddrInfoType) -> socket.socket:
        """Check the address that is about to be connected to, so that no DNS answer can differ from it."""
        family, socket_type, protocol, _, address = address_info
        self.check_address(address[0])
        return socket.socket(family, socket_type, protocol)
