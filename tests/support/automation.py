"""Loopback receivers for alerts, and helpers that run actions."""

import asyncio
import email
import email.policy
import json
import socketserver
import sys
from typing import override

from crawlmon.workers.automation import run_action
from tests.support.loopback import LoopbackServer
from tests.support.web_site import SiteResponse, WebSite

URL_TOKEN = "private-token-123"


class WebhookReceiver(WebSite):
    """Records each JSON body while `status` is 200. An error response quotes the request path."""

    def __init__(self):
        super().__init__()
        self.status = 200
        self.payloads = []
        self.apprise_url = f"json://127.0.0.1:{self.server_port}/{URL_TOKEN}"
        self.default_route = self._record_payload

    @property
    def titles(self):
        return [payload["title"] for payload in self.payloads]

    def _record_payload(self, handler):
        if self.status == 200:
            self.payloads.append(json.loads(handler.body))
        SiteResponse("ok" if self.status == 200 else handler.path, status=self.status)(handler)


class SmtpReceiver(LoopbackServer):
    def __init__(self):
        super().__init__(_SmtpHandler)
        self.messages = []
        self.apprise_url = f"mailto://127.0.0.1:{self.server_port}?from=a@example.test&to=b@example.test"


class _SmtpHandler(socketserver.StreamRequestHandler):
    @override
    def handle(self):
        self.wfile.write(b"220 localhost\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 Continue\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"221 Closing\r\n" if line.upper().startswith(b"QUIT") else b"250 OK\r\n")


def build_python_command(source, *arguments):
    return [sys.executable, "-I", "-S", "-c", source, *map(str, arguments)]


def run_action_once(store, action, **options):
    return asyncio.run(run_action(store.data_directory, action.id, **options))
