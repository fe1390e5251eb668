"""A local Chat Completions stub server with predefined replies."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelStub:
    """A reply is text, an object (sent as JSON text), or an HTTP status."""

    def __init__(self, monkeypatch):
        self.replies, self.requests = [], []
        stub = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, body = stub.build_response(request)
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{self._server.server_port}/v1")
        monkeypatch.setenv("SKILLWAY_MODEL", "usual")

    def build_response(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        if isinstance(reply, int):
            return reply, {"error": {"message": "no"}}
        message = {"content": reply if isinstance(reply, str) else json.dumps(reply)}
        return 200, {"choices": [{"message": message, "finish_reason": "stop"}]}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
