"""Fixtures that replace cloudflared and ngrok with fakes, so that no test connects to their services."""

import asyncio
import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from crawlmon.services import ingress
from crawlmon.services.context import AppContext
from crawlmon.system.secret_store import SecretStore
from tests.support.ngrok_service import FakeNgrokService
from tests.support.proxy import FakeProxy
from tests.support.wait import wait_until

_FAKES_DIRECTORY = Path(__file__).parent / "fakes"
_ROOT = Path(__file__).parents[2]


def set_ingress_mode(store, mode, **options):
    asyncio.run(
        ingress.configure_ingress(AppContext(store, SecretStore(store.data_directory)), mode, **options)
    )


def wait_for_ingress_status(store, reachability, condition=lambda status: True):
    return wait_until(
        lambda: (
            (status := ingress.get_status(store)).reachability is reachability
            and condition(status)
            and status
        )
    )


class FakeCloudflared:
    def __init__(self, state_directory):
        self.state_directory = state_directory

    @property
    def invocations(self):
        return [
            json.loads(line) for line in (self.state_directory / "invocations.jsonl").read_text().splitlines()
        ]

    def send_signal(self, signal_number):
        os.kill(self.invocations[-1]["pid"], signal_number)


@pytest.fixture(autouse=True)
def cloudflared(tmp_path, monkeypatch):
    state_directory = tmp_path / "fake-cloudflared"
    state_directory.mkdir()
    (state_directory / "invocations.jsonl").touch()
    command = shlex.join(
        ["env", f"PYTHONPATH={_ROOT}", sys.executable, "-P", str(_FAKES_DIRECTORY / "cloudflared.py")]
    )
    (state_directory / "cloudflared").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (state_directory / "cloudflared").chmod(0o755)
    monkeypatch.setenv("FAKE_CLOUDFLARED_STATE_DIRECTORY", str(state_directory))
    monkeypatch.setenv("PATH", str(state_directory), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(_FAKES_DIRECTORY), prepend=os.pathsep)
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "NGROK_AUTHTOKEN"]:
        monkeypatch.delenv(name)
    return FakeCloudflared(state_directory)


@pytest.fixture
def ngrok(monkeypatch):
    with FakeNgrokService() as service:
        monkeypatch.setenv("FAKE_NGROK_SERVER", service.server_address)
        monkeypatch.setenv("FAKE_NGROK_CA_CERTIFICATE", service.ca_certificate)
        yield service


@pytest.fixture
def proxy():
    with FakeProxy() as fake_proxy:
        yield fake_proxy
