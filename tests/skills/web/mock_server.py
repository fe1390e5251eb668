"""A loopback HTTP server with configurable routes that records its requests."""

import json
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from urllib.parse import parse_qsl, urlsplit

import pytest

from skillway import Caller

UNTRUSTED = Caller(id="stranger")
DISCONNECT = object()
BROWSER = which("chromium-headless-shell") or which("chromium")

needs_browser = pytest.mark.skipif(
    not (find_spec("playwright") and BROWSER), reason="needs the extra `web` and Chromium"
)


@dataclass
class RecordedRequest:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


def make_response(body="", status=200, **headers):
    """Encode a str `body` as HTML and a list or dict as JSON. A header set to None is omitted."""
    content_type = "application/octet-stream"
    if isinstance(body, list | dict):
        content_type, body = "application/json", json.dumps(body).encode()
    elif isinstance(body, str):
        content_type, body = "text/html; charset=utf-8", body.encode()
    headers = {"content_type": content_type, "content_length": len(body), **headers}
    return status, {k.replace("_", "-"): v for k, v in headers.items() if v is not None}, body


def make_redirect(location, status=302):
    return make_response("", status, location=location)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def dispatch_route(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = RecordedRequest(self.command, self.path, headers, body)
        self.server.requests.append(request)
        response = self.server.routes.get(request.path, make_response("No such page", 404))
        response = response(request) if callable(response) else response
        if response is DISCONNECT:
            self.close_connection = True
            return
        status, headers, body = response if isinstance(response, tuple) else make_response(response)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = headers.get("content-length") != len(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = dispatch_route

    def handle(self):
        with suppress(OSError):
            super().handle()


class MockServer(ThreadingHTTPServer):
    """`routes` maps a path to a body, a `make_response` tuple, or a handler returning either."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.routes, self.requests, self.connection_count = {}, [], 0
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.stop_event = threading.Event()

    def verify_request(self, request, client_address):
        self.connection_count += 1
        return True

    def add_route(self, path, response):
        self.routes[path] = response
        return self.url + path

    def block_forever(self, request):
        """A route handler that blocks until the server stops."""
        self.stop_event.wait()
        return DISCONNECT

    @property
    def paths(self):
        return [request.path for request in self.requests]


@contextmanager
def serve_http(tls=None):
    with MockServer(tls) as site:
        threading.Thread(target=site.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield site
        finally:
            site.stop_event.set()
            site.shutdown()


@contextmanager
def reserve_closed_port():
    """Yield the URL of a bound port that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def respond_in_order(*responses):
    """Return a route handler that serves `responses` in order, then repeats the last."""
    queue = list(responses)
    return lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


def read_png_size(png):
    return struct.unpack(">II", Path(png).read_bytes()[16:24])
