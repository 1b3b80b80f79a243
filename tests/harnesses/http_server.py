"""A real HTTP server on a loopback port."""

import threading
from contextlib import contextmanager
from http.server import HTTPServer


@contextmanager
def run_http_server(handler_class):
    """Yield a server that handles requests with `handler_class`."""
    with HTTPServer(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
