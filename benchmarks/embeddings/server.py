"""An embeddings endpoint on loopback. It prints its port, and each vector begins with the number in its text."""

import base64
import json
import random
import struct
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.embeddings.worker import DIMENSIONS, LATENCY, MODEL, MOST_TEXTS
from benchmarks.wires import HOST

_RANDOM = random.Random(0)
_REST = struct.pack(f"<{DIMENSIONS - 1}f", *(_RANDOM.gauss(0, 0.025) for _ in range(DIMENSIONS - 1)))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer_at = time.monotonic() + (LATENCY if self.path.startswith("/slow/") else 0)
        texts = request["input"]
        if len(texts) > MOST_TEXTS or request["encoding_format"] != "base64":
            self.send_error(400)
            return
        data = [{"object": "embedding", "index": index, "embedding": vector(text)} for index, text in enumerate(texts)]
        usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
        content = json.dumps({"object": "list", "data": data, "model": MODEL, "usage": usage}).encode()
        time.sleep(max(0, answer_at - time.monotonic()))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments: object) -> None:
        pass


def vector(text: str) -> str:
    return base64.b64encode(struct.pack("<f", int(text.split()[0])) + _REST).decode()


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    with Server((HOST, 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
