"""The base classes of the tests' loopback servers."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_SHUTDOWN_POLL_SECONDS = 0.01


class LoopbackServer(ThreadingHTTPServer):
    """Serves on a thread from construction until `__exit__`. `handler_class` may implement any protocol."""

    request_queue_size = 64

    def __init__(self, handler_class, address="127.0.0.1", port=0, ssl_context=None):
        super().__init__((address, port), handler_class)
        if ssl_context:
            self.socket = ssl_context.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if ssl_context else 'http'}://{address}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class SilentHandler(BaseHTTPRequestHandler):
    """Does not log requests to stderr."""

    def log_message(self, *_):
        pass
