"""A reverse proxy on loopback, simulating one that a user runs in front of crawlmon."""

import http.client
from urllib.parse import urlsplit

from tests.support.loopback import LoopbackServer, SilentHandler


class FakeProxy(LoopbackServer):
    """Forwards requests to `target_url`, or responds with `forced_status` if that is set."""

    def __init__(self, target_url=""):
        super().__init__(_ProxyHandler)
        self.url = self.origin
        self.target_url = target_url
        self.forced_status = None
        self.probe_count = 0


class _ProxyHandler(SilentHandler):
    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status = self.server.forced_status or self._forward_request(body)
        self.server.probe_count += self.path.startswith("/probe/")
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    do_GET = do_POST = handle_request  # noqa: N815

    def _forward_request(self, body):
        connection = http.client.HTTPConnection(urlsplit(self.server.target_url).netloc)
        try:
            connection.request(self.command, self.path, body, dict(self.headers))
            return connection.getresponse().status
        except OSError:
            return 502
        finally:
            connection.close()
