"""Mock providers that store files, each with the routes and the refusals of its wire."""

import email
import itertools
import json
import re

import httpx

from llmbridge import ChatMessage, Client, File, Image

from .wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply, sse

OVER = 1000
FILE_WIRES = (CHAT, RESPONSES, ANTHROPIC, GEMINI)
REPORT = File(b"%PDF-1.7 the report".ljust(2 * OVER), filename="report.pdf")
CHART = Image(b"\x89PNG\r\n\x1a\n".ljust(2 * OVER))
_MISSING = {
    GEMINI: (403, "You do not have permission to access the File {} or it may not exist."),
    ANTHROPIC: (404, "File `{}` not found."),
}
_NUMBERS = itertools.count(100)


def asking(*parts):
    return [ChatMessage("user", [*parts, "What was the revenue?"])]


def refusal(status, message="Refused."):
    return httpx.Response(status, json={"error": {"message": message}})


def form_of(request):
    """Each field of a multipart body, as its bytes, its file's name and its type."""
    message = email.message_from_bytes(
        f"content-type: {request.headers['content-type']}\n\n".encode() + request.content
    )
    return {
        part.get_param("name", header="content-disposition"): (
            part.get_payload(decode=True),
            part.get_filename(),
            part["content-type"],
        )
        for part in message.get_payload()
    }


class FileVendor:
    """`read` has the ids in each chat that it answered. `before` may answer a request in its place."""

    def __init__(self, wire, name="vendor"):
        self.wire, self.url = wire, f"https://{name}.test/v1"
        self.requests, self.uploaded, self.read, self.files = [], [], [], {}
        self.before = lambda request: None
        self.states = []  # of a Gemini file, from its upload to its last look-up
        self._received = b""

    def client(self, provider=None, **arguments):
        transport = httpx.MockTransport(self.answer)
        http = {
            "http_client": httpx.Client(transport=transport),
            "async_http_client": httpx.AsyncClient(transport=transport),
        }
        return Client(
            provider or self.wire,
            **{"base_url": self.url, "api_key": "key-of-the-tests", "upload_over": OVER, **http, **arguments},
        )

    @property
    def file_requests(self):
        return [request for request in self.requests if "/files" in request.url.path]

    def answer(self, request):
        self.requests.append(request)
        assert int(request.headers.get("content-length", 0)) == len(request.content)
        if response := self.before(request):
            return response
        if "/files" not in request.url.path:
            return self._chat(request)
        if request.method == "POST":
            return self._resume(request) if self.wire == GEMINI else self._store(form_of(request)["file"][0])
        id = request.url.path.rpartition("/")[2]
        if id not in self.files:
            return self._missing(id)
        if request.method == "GET":
            return httpx.Response(200, json=self._described(id))
        del self.files[id]
        return httpx.Response(200, json={})

    def _resume(self, request):
        command = request.headers["x-goog-upload-command"]
        if command == "start":
            self._received = b""
            return httpx.Response(200, headers={"x-goog-upload-url": "https://other.test/upload/v1/files?upload_id=1"})
        assert int(request.headers["x-goog-upload-offset"]) == len(self._received)
        self._received += request.content
        is_last = "finalize" in command
        return (
            self._store(self._received) if is_last else httpx.Response(200, headers={"x-goog-upload-status": "active"})
        )

    def _store(self, data):
        self.files[id := f"stored{next(_NUMBERS)}"] = data
        self.uploaded.append(data)
        body = {"file": self._described(id)} if self.wire == GEMINI else {"id": id}
        return httpx.Response(200, json=body, headers={"x-goog-upload-status": "final"})

    def _described(self, id):
        state = self.states.pop(0) if self.states else "ACTIVE"
        return {"name": f"files/{id}", "uri": f"{self.url}/files/{id}", "state": state}

    def _missing(self, id):
        status, message = _MISSING.get(self.wire, (400, "No such file: {}"))
        return refusal(status, message.format(id))

    def _chat(self, request):
        assert b"llmbridge-upload" not in request.content
        ids = re.findall(r'(?:"file_id": ?"|/files/)(stored\d+)', request.content.decode())
        if missing := [id for id in ids if id not in self.files]:
            return self._missing(missing[0])
        self.read.append([self.files[id] for id in ids])
        body, events = Reply("Five.").body(self.wire), list(Reply("Five.").events(self.wire))
        if b'"enabled"' in request.content:
            pages = {"type": "page_location", "document_index": 0, "start_page_number": 3, "end_page_number": 5}
            body["content"][0]["citations"] = [pages | {"cited_text": "Five.", "file_id": ids[0] if ids else None}]
            delta = {"type": "citations_delta", "citation": body["content"][0]["citations"][0]}
            events.insert(-3, {"type": "content_block_delta", "index": 0, "delta": delta})
        if json.loads(request.content).get("stream") or "streamGenerate" in request.url.path:
            return httpx.Response(200, content=sse(events))
        return httpx.Response(200, json=body)
