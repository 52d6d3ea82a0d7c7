"""Binding of listening TCP sockets."""

import errno
import socket
import sys
from contextlib import suppress

from crawlmon.model import CrawlmonError

LISTEN_BACKLOG = 2048
_PORT_SEARCH_RANGE = 1000  # Windows reserves ports in blocks.


class BindError(CrawlmonError):
    """Binding failed. `free_port` is an available higher port, if the requested one is unavailable."""

    def __init__(self, message: str, free_port: int | None) -> None:
        super().__init__(message)
        self.free_port = free_port


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`, or raise BindError."""
    try:
        return _create_server_socket(host, port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use by another program."
        elif error.errno == errno.EACCES and sys.platform == "win32":  # Python maps WSAEACCES to EACCES.
            message = f"Port {port} is reserved by Windows or by another program."
        else:
            # `os.strerror` does not know resolver and Winsock codes. `create_server` appends the address.
            cause = (error.strerror or str(error)).partition(" (while attempting")[0]
            raise BindError(f"Cannot listen on {host}, port {port}: {cause}.", None) from error
    for candidate_port in range(port + 1, min(port + _PORT_SEARCH_RANGE, 65536)):
        with suppress(OSError), _create_server_socket(host, candidate_port):
            raise BindError(f"{message} Port {candidate_port} is free.", candidate_port)
    raise BindError(message, None)


def _create_server_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
