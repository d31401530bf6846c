"""A loopback HTTP server that records requests and answers as a test tells it to."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


class HttpStub:
    """`answer(request)` returns a status, a body and headers; the last two are optional.

    The body is JSON values, bytes, or an iterator of bytes that is sent as it comes.
    """

    def __init__(self, answer=lambda request: (200,), *, port=0, tls=None):
        self.answer = answer
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.stub = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return  # the client was killed in mid-request, and no real server would act on it
        request = Request(self.command, self.path, self.headers, body)
        self.server.stub.requests.append(request)
        answer = self.server.stub.answer(request)
        try:
            self._reply(*answer)
        except OSError:
            self.close_connection = True  # the client gave up, as some tests want it to

    do_HEAD = do_POST = do_PATCH = do_GET

    def _reply(self, status, body=b"", headers=None):
        if isinstance(body, dict | list | str):
            body = json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [body] if isinstance(body, bytes) else body:
            self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass
