"""A provider on a real loopback socket, which gives each request the next scripted answer."""

import json
import select
import socket
import struct
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from llmbridge import Client

from .wires import ANTHROPIC, CHAT, CONVERSE, GEMINI, MODELS, RESPONSES, Reply, error_body, framed, sse

KEY = "sk-test-0123456789abcdef"
PATIENCE = 20  # seconds; only a failing test waits this long


@dataclass
class Received:
    path: str
    headers: dict
    body: dict | None
    port: int  # the client's, which tells one connection from another
    closed: threading.Event  # set when that connection ends
    content: bytes = b""

    @property
    def wire(self):
        marks = {"/responses": RESPONSES, "/messages": ANTHROPIC, "enerateContent": GEMINI, "/converse": CONVERSE}
        return next((wire for mark, wire in marks.items() if mark in self.path), CHAT)

    @property
    def is_stream(self):
        return "alt=sse" in self.path or self.path.endswith("-stream") or bool(self.body and self.body.get("stream"))

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.closed = threading.Event()
        try:
            super().handle()
        finally:
            self.closed.set()

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(content) if content and "multipart" not in headers.get("content-type", "") else None
        self.received = Received(self.path, headers, body, self.client_address[1], self.closed, content)
        self.answer(self.server.take(self.received))

    do_GET = do_DELETE = do_POST

    def answer(self, answer):
        if callable(answer):
            return answer(self)
        reply, wire = Reply(answer) if isinstance(answer, str) else answer, self.received.wire
        if not isinstance(reply, Reply):
            return self.send(200, reply)
        if self.received.is_stream:
            return self.stream([framed(wire, reply.events(wire))])
        return self.send(200, reply.body(wire))

    def send(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"content-length": len(content), **(headers or {})})
        self.wfile.write(content)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", "x-request-id": "req_1", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, chunks, ends=True):
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if ends:
            self.wfile.write(b"0\r\n\r\n")

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def has_hung_up(self, within):
        return bool(select.select([self.connection], [], [], within)[0])

    def hang(self):
        """Say no more, and note when the client lets go."""
        self.server.hanging.set()
        if self.has_hung_up(PATIENCE):
            self.server.hung_up.set()
        else:
            self.server.gave_up.set()
        self.close_connection = True

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """An answer is a string, a Reply, a JSON body, or a function of the Exchange. The last one repeats."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.hanging, self.hung_up, self.gave_up = threading.Event(), threading.Event(), threading.Event()
        self._answers, self._lock = ["ok"], threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def script(self, *answers):
        self._answers = list(answers)
        return self

    def take(self, received):
        with self._lock:
            self.requests.append(received)
            return self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]

    def client(self, provider, **arguments):
        usual = {"model": MODELS.get(provider), "base_url": self.url, "api_key": KEY, "max_retries": 0}
        return Client(provider, **usual | arguments)

    def handle_error(self, request, address):
        pass  # many tests hang up on purpose

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def refuse(status, body=None, headers=None, message="It went wrong."):
    def answer(exchange):
        exchange.send(status, error_body(exchange.received.wire, status, message) if body is None else body, headers)

    return answer


def events(listed, then=None):
    """A stream of these events. `then` is an Exchange method that takes the place of a clean end."""

    def answer(exchange):
        exchange.stream([sse(listed)], ends=then is None)
        if then:
            then(exchange)

    return answer


def closed_port_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"
