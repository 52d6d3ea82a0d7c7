"""Bind errors, including the Windows error for a reserved port, which is simulated."""

import errno
import socket
from types import SimpleNamespace

import pytest

from crawlmon.net import ports


@pytest.mark.parametrize(
    ("platform", "expected_message", "has_free_port"),
    [("win32", "is reserved by Windows", True), ("linux", r": Permission denied\.$", False)],
)
def test_bind_access_error_suggests_port_only_on_windows(
    monkeypatch, platform, expected_message, has_free_port
):
    create_server = socket.create_server

    def create_server_outside_reserved_block(address, **options):
        if address[1] < 50_100:
            raise OSError(errno.EACCES, f"Permission denied (while attempting to bind on address {address})")
        return create_server(address, **options)

    monkeypatch.setattr(socket, "create_server", create_server_outside_reserved_block)
    monkeypatch.setattr(ports, "sys", SimpleNamespace(platform=platform))
    with pytest.raises(ports.BindError, match=expected_message) as exc_info:
        ports.bind_socket("127.0.0.1", 50_000)
    assert (exc_info.value.free_port is not None) == has_free_port
