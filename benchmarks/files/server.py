"""Three vendors' file and chat routes on loopback. It prints its port, and a GET gives the bytes that it has read."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.wires import HOST

_GEMINI_FILE = {"name": "files/a1", "uri": "https://files.example/v1/files/a1", "state": "ACTIVE"}
_TEXT = {"type": "output_text", "text": "Five."}
_ANSWERS = {
    "/files": {"id": "file_1", "file": _GEMINI_FILE},
    "/messages": {"content": [{"type": "text", "text": "Five."}], "stop_reason": "end_turn"},
    "/responses": {"status": "completed", "output": [{"type": "message", "role": "assistant", "content": [_TEXT]}]},
    ":generateContent": {"candidates": [{"content": {"parts": [{"text": "Five."}]}, "finishReason": "STOP"}]},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    received = 0

    def do_POST(self) -> None:
        Handler.received += len(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        self._answer(next(answer for ending, answer in _ANSWERS.items() if path.endswith(ending)))

    def do_GET(self) -> None:
        received, Handler.received = Handler.received, 0
        self._answer(received)

    def _answer(self, body: object) -> None:
        content = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(content)))
        self.send_header("x-goog-upload-url", f"http://{HOST}/upload/v1/files?upload_id=1")
        self.send_header("x-goog-upload-status", "active")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
