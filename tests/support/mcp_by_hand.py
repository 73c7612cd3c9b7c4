"""MCP servers that write their own JSON, and so can send what no SDK would. Each has the tools `read` and `write`."""

import contextlib
import gzip
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from llmbridge import ToolCall
from llmbridge.testing import FakeClient

TOOLS = [
    {"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "write", "inputSchema": {"type": "object"}},
]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "tools/list": {"tools": TOOLS, "nextCursor": "the same again"},
}
_PROGRAM = """
import json, subprocess, sys
results, done = {results!r}, dict(content=[dict(type="text", text="done")])
def send(result):
    print(json.dumps(dict(result=result, jsonrpc="2.0", id=asked["id"])), flush=True)
for asked in map(json.loads, sys.stdin):
    if asked["method"] in results:
        send(results[asked["method"]])
    elif asked["method"] == "tools/call":
        arguments = asked["params"]["arguments"]
        {on_call}
    elif "id" in asked:
        print(json.dumps(dict(jsonrpc="2.0", id=asked["id"], error=dict(code=-32601, message="No."))), flush=True)
"""


def command_that(on_call):
    """A command that runs this line of Python for each call."""
    return [sys.executable, "-c", _PROGRAM.format(results=RESULTS, on_call=on_call)]


def text(content, **fields):
    return {"content": [{"type": "text", "text": content}], **fields}


async def results_of(mode, server, *arguments):
    """The results of one step, which calls `read` once for each dict of arguments."""
    calls = [ToolCall(f"c{place}", "read", each) for place, each in enumerate(arguments or [{}])]
    run = await mode(FakeClient(calls, "Done.").run, "Go.", tools=server.tools)
    results = {message.parts[0].call_id: message.parts[0] for message in run.messages if message.role == "tool"}
    return [results[call.id] for call in calls]


@contextlib.asynccontextmanager
async def entered(mode, server):
    async with contextlib.AsyncExitStack() as stack:
        yield stack.enter_context(server) if mode.name == "sync" else await stack.enter_async_context(server)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        asked, shop = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        self.session = self.headers["mcp-session-id"]
        if asked["method"] == "initialize":
            shop.handshakes += 1
            shop.session = self.session = f"session-{shop.handshakes}"
        if not self.session or self.session != shop.session:
            self.send(shop.status_of_a_lost_session if self.session else 400, b"No valid session")
        elif "id" not in asked:
            self.send(202)
        elif isinstance(result := RESULTS.get(asked["method"]) or shop.on_call(), int):
            self.send(result)
        elif result is not None:
            content = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}).encode()
            self.send(200, b"data: %b\n\n" % content if shop.streams else content)

    def send(self, status, content=b""):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if self.server.streams else "application/json")
        self.send_header("content-encoding", "gzip")
        self.send_header("mcp-session-id", self.session or "")
        self.end_headers()
        self.wfile.write(gzip.compress(content, 1))


@contextlib.contextmanager
def http_server_that(on_call, streams=False, status_of_a_lost_session=404):
    """A server with one session. `on_call` gives a result, a status, or None to hang up."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as shop:
        shop.on_call, shop.streams, shop.status_of_a_lost_session = on_call, streams, status_of_a_lost_session
        shop.session, shop.handshakes, shop.url = None, 0, f"http://127.0.0.1:{shop.server_port}/mcp"
        shop.handle_error = lambda *arguments: None
        threading.Thread(target=shop.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield shop
        finally:
            shop.shutdown()
