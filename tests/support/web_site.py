"""A simulated web site on loopback, for the built-in crawler."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message

from tests.support.loopback import LoopbackServer, SilentHandler

SAMPLE_PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Contents 4 0 R
/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 43>> stream
BT /F1 12 Tf 20 200 Td (Annual text) Tj ET
endstream endobj
5 0 obj <</Title(Report)>> endobj
trailer <</Root 1 0 R/Info 5 0 R>>"""


@dataclass
class SiteResponse:
    """A route of a WebSite. It answers 304 if the request's validator matches its own."""

    body: str | bytes = ""
    status: int = 200
    content_type: str = "text/html"
    headers: dict = field(default_factory=dict)

    def __call__(self, handler):
        body = self.body.encode() if isinstance(self.body, str) else self.body
        is_unchanged = any(
            name in self.headers and handler.headers[condition] == self.headers[name]
            for name, condition in (("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since"))
        )
        handler.send_response(304 if is_unchanged else self.status)
        if is_unchanged:
            handler.server.not_modified_count += 1
            body = b""
        headers = {"Content-Type": self.content_type, "Content-Length": len(body)} | self.headers
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        if handler.command != "HEAD":
            handler.wfile.write(body)


def build_page(*links, text="Text", **headers):
    anchors = "".join(f'<a href="{link}">Link to {link}</a> ' for link in links)
    return SiteResponse(f"<title>{text}</title><p>{text}</p>{anchors}", headers=headers)


def build_redirect(location, status=301):
    return SiteResponse(status=status, headers={"Location": location})


def build_text(text):
    return SiteResponse(text, content_type="text/plain")


def build_sitemap(*urls, is_index=False):
    root, entry = ("sitemapindex", "sitemap") if is_index else ("urlset", "url")
    entries = "".join(f"<{entry}><loc>{url}</loc></{entry}>" for url in urls)
    body = f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'
    return SiteResponse(body, content_type="application/xml")


def build_sequence(*routes):
    """Use each route once, and the last one from then on."""
    remaining_routes = list(routes)
    return lambda handler: (remaining_routes.pop(0) if remaining_routes else routes[-1])(handler)


@dataclass
class SiteRequest:
    path: str
    headers: Message
    received_at: float
    method: str


class WebSite(LoopbackServer):
    """`routes` maps a request target to a function of the request handler."""

    def __init__(self, address="127.0.0.1", port=0, ssl_context=None):
        self.routes = {}
        self.default_route = SiteResponse("<h1>Not found</h1>", status=404)
        self.requests = []
        self.connection_count = 0
        self.not_modified_count = 0
        self.closing = threading.Event()
        super().__init__(_Handler, address, port, ssl_context)
        self.url = self.origin

    def __exit__(self, *_):
        self.closing.set()
        super().__exit__()

    @property
    def requested_paths(self):
        return [request.path for request in self.requests]


class _Handler(SilentHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connection_count += 1
        with suppress(OSError):  # The crawler disconnects from hostile routes.
            super().handle()

    def dispatch_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(SiteRequest(self.path, self.headers, time.monotonic(), self.command))
        self.server.routes.get(self.path, self.server.default_route)(self)

    do_GET = do_HEAD = do_POST = dispatch_request  # noqa: N815
