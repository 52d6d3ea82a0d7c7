import json
from contextlib import ExitStack
from dataclasses import dataclass
from email.message import Message

import httpx
import pytest

from crawlmon.simulator import SimulatedWebhook
from tests.support.loopback import LoopbackServer, SilentHandler


@dataclass
class RecordedRequest:
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class RecordingServer(LoopbackServer):
    """Records webhook requests. Responds with each of `response_statuses` in order, then with 200."""

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"{self.origin}/hooks/test"
        self.webhook = SimulatedWebhook(self.url)
        self.requests = []
        self.response_statuses = []

    @property
    def events(self):
        return [request.json for request in self.requests]

    @property
    def event_types(self):
        return [event["type"] for event in self.events]


class _Handler(SilentHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):  # noqa: N802
        self.server.requests.append(
            RecordedRequest(self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.send_response(self.server.response_statuses.pop(0) if self.server.response_statuses else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def recording_server():
    with RecordingServer() as server:
        yield server


@pytest.fixture
def start_simulator():
    """Yield a function that runs a simulator until teardown and returns it with an authenticated client."""
    with ExitStack() as stack:

        def enter_simulator(simulator):
            stack.enter_context(simulator)
            headers = {"Authorization": f"Bearer {simulator.api_key}"} if simulator.api_key else {}
            # verify=False: the simulators have no TLS, and loading CA certificates is slower than most tests.
            client = httpx.Client(base_url=simulator.origin, headers=headers, verify=False, trust_env=False)
            return simulator, stack.enter_context(client)

        yield enter_simulator
