"""Each vendor's batch API, with state. A vendor is an answer for a Server, and its batches end when a test says so."""

import email.policy
import json
import re
import time
from dataclasses import dataclass, field

from .wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply, error_body

MOMENT = "2026-12-26T10:00:00Z"


@dataclass
class Job:
    id: str
    wire: str
    requests: dict  # each body by its key
    status: str = "running"  # or "cancelling", "done", "expired", "cancelled", "failed"
    outcomes: dict = field(default_factory=dict)  # a Reply or an HTTP status by its key; the rest were never run
    input_file: str | None = None
    label: str | None = None

    @property
    def has_ended(self):
        return self.status not in ("running", "cancelling")

    @property
    def succeeded(self):
        return sum(isinstance(outcome, Reply) for outcome in self.outcomes.values())

    @property
    def never_run(self):
        return [key for key in self.requests if key not in self.outcomes] if self.has_ended else []

    def end(self, status="done", outcomes=None):
        """By default, every request is answered with its own key."""
        self.status = status
        self.outcomes = {key: Reply(key) for key in self.requests} if outcomes is None else outcomes


class Vendor:
    """`faults` has functions of the exchange and the body, which take the place of the next answers of a kind."""

    def __init__(self):
        self.jobs = {}
        self.faults = {"create": [], "results": [], "poll": [], "list": []}
        self.deleted = []

    @property
    def job(self):
        [job] = self.jobs.values()
        return job

    def __call__(self, exchange):
        path = exchange.received.path.partition("?")[0]
        for method, pattern, handler in self.routes():
            if exchange.command == method and (found := re.fullmatch(pattern, path)):
                try:
                    kind, body = handler(exchange.received, *found.groups())
                except KeyError:
                    break
                faults = self.faults.get(kind)
                content = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
                return faults.pop(0)(exchange, content) if faults else exchange.send(200, content)
        return exchange.send(404, error_body(self.wire, 404, f"There is no {path}."))

    def start(self, prefix, wire, pairs):
        requests = dict(pairs)
        assert len(requests) == len(pairs)
        assert not any(body.get("stream") for body in requests.values())
        id = f"{prefix}{len(self.jobs) + 1}"
        self.jobs[id] = Job(id, wire, requests)
        return self.jobs[id]

    def cancel(self, received, id):
        self.jobs[id].status = "cancelling"
        return "cancel", self.state(self.jobs[id])

    def poll(self, received, id):
        return "poll", self.state(self.jobs[id])

    def delete(self, received, id):
        self.deleted.append(id)
        return "delete", {}

    def listing(self, received):
        """One batch on a page, the newest first."""
        ids = [id for id in reversed(self.jobs) if id not in self.deleted]
        after = re.search(r"(?:after|after_id|pageToken)=(\w+)", received.path)
        ids = ids[ids.index(after[1]) + 1 :] if after else ids
        page = [self.state(self.jobs[id]) for id in ids[:1]]
        if self.wire == GEMINI:
            return "list", {"operations": page, "nextPageToken": ids[0] if ids[1:] else ""}
        return "list", {"data": page, "has_more": len(ids) > 1}


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


class OpenAI(Vendor):
    wire = CHAT
    lists_what_never_ran = True

    def __init__(self):
        super().__init__()
        self.files = {}

    def routes(self):
        root = "(?:/openai)?/v1"
        yield "POST", f"{root}/files", self.upload
        yield "GET", rf"{root}/files/([\w-]+)/content", self.download
        yield "DELETE", rf"{root}/files/([\w-]+)", self.delete
        yield "POST", f"{root}/batches", self.create
        yield "GET", f"{root}/batches", self.listing
        yield "GET", rf"{root}/batches/(\w+)", self.poll
        yield "POST", rf"{root}/batches/(\w+)/cancel", self.cancel

    def upload(self, received):
        head = f"content-type: {received.headers['content-type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + received.content, policy=email.policy.HTTP).get_payload()
        form = {part.get_param("name", header="content-disposition"): part for part in parts}
        assert form["purpose"].get_payload() == "batch" and form["file"].get_filename().endswith(".jsonl")
        id = f"file-{len(self.files) + 1}"
        content = self.files[id] = form["file"].get_payload(decode=True)
        about = {"bytes": len(content), "created_at": 1, "filename": form["file"].get_filename()}
        return "upload", {"id": id, "object": "file", "purpose": "batch", "status": "processed", **about}

    def create(self, received):
        endpoint, file = received.body["endpoint"], received.body["input_file_id"]
        items = [json.loads(line) for line in self.files[file].splitlines()]
        assert received.body["completion_window"] == "24h"
        assert {(item["method"], item["url"]) for item in items} == {("POST", endpoint)}
        wire = {"/v1/chat/completions": CHAT, "/v1/responses": RESPONSES}[endpoint]
        job = self.start("batch_", wire, [(item["custom_id"], item["body"]) for item in items])
        job.input_file = file
        return "create", self.state(job) | {"request_counts": {"total": 0, "completed": 0, "failed": 0}}

    def state(self, job):
        failed = len(job.outcomes) - job.succeeded + len(job.never_run) * self.lists_what_never_ran
        has_files = job.has_ended and job.status != "failed"
        problems = [{"code": "invalid_model", "line": 1, "message": "The model has no batches."}]
        return {
            "id": job.id,
            "object": "batch",
            "endpoint": "/v1/responses" if job.wire == RESPONSES else "/v1/chat/completions",
            "completion_window": "24h",
            "created_at": int(time.time()),
            "status": {"running": "in_progress", "done": "completed"}.get(job.status, job.status),
            "input_file_id": job.input_file,
            "output_file_id": f"output-{job.id}" if has_files and job.succeeded else None,
            "error_file_id": f"errors-{job.id}" if has_files and failed else None,
            "errors": {"object": "list", "data": problems} if job.status == "failed" else None,
            "request_counts": {"total": len(job.requests), "completed": job.succeeded, "failed": failed},
        }

    def download(self, received, id):
        if id in self.files:
            return "input", self.files[id]
        kind, _, job_id = id.partition("-")
        job, records = self.jobs[job_id], []
        for key, outcome in reversed(job.outcomes.items()):
            if isinstance(outcome, Reply) == (kind == "output"):
                status, body = (
                    (200, outcome.body(job.wire)) if kind == "output" else (outcome, error_body(CHAT, outcome))
                )
                response = {"status_code": status, "request_id": f"req_{key}", "body": body}
                records.append({"custom_id": key, "response": response, "error": None})
        if kind == "errors" and self.lists_what_never_ran:
            error = {"code": f"batch_{job.status}", "message": "It was not run."}
            records += [{"custom_id": key, "response": None, "error": error} for key in job.never_run]
        return "results", lines(records)


class Anthropic(Vendor):
    wire = ANTHROPIC

    def __call__(self, exchange):
        self.origin = exchange.server.url
        return super().__call__(exchange)

    def routes(self):
        root = "/v1/messages/batches"
        yield "POST", root, self.create
        yield "GET", root, self.listing
        yield "DELETE", rf"{root}/(\w+)", self.delete
        yield "GET", rf"{root}/(\w+)", self.poll
        yield "POST", rf"{root}/(\w+)/cancel", self.cancel
        yield "GET", rf"{root}/(\w+)/results", self.download

    def create(self, received):
        pairs = [(item["custom_id"], item["params"]) for item in received.body["requests"]]
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", key) and body["max_tokens"] for key, body in pairs)
        return "create", self.state(self.start("msgbatch_", ANTHROPIC, pairs))

    def state(self, job):
        counts = {"succeeded": job.succeeded, "errored": len(job.outcomes) - job.succeeded, "canceled": 0, "expired": 0}
        counts["expired" if job.status == "expired" else "canceled"] = len(job.never_run)
        return {
            "id": job.id,
            "type": "message_batch",
            "created_at": time.strftime("%Y-%m-%dT%H:%M:%S.123456Z", time.gmtime()),
            "expires_at": MOMENT,
            "processing_status": {"running": "in_progress", "cancelling": "canceling"}.get(job.status, "ended"),
            "request_counts": counts | {"processing": len(job.requests) - sum(counts.values())},
            "results_url": f"{self.origin}/v1/messages/batches/{job.id}/results" if job.has_ended else None,
        }

    def download(self, received, id):
        job = self.jobs[id]
        results = {key: {"type": "expired" if job.status == "expired" else "canceled"} for key in job.never_run}
        for key, outcome in reversed(job.outcomes.items()):
            if isinstance(outcome, Reply):
                results[key] = {"type": "succeeded", "message": outcome.body(ANTHROPIC)}
                results[key]["message"]["usage"]["service_tier"] = "batch"
            else:
                results[key] = {"type": "errored", "error": error_body(ANTHROPIC, outcome)}
        return "results", lines({"custom_id": key, "result": result} for key, result in results.items())


class Gemini(Vendor):
    wire = GEMINI
    answers_by_file = False

    def routes(self):
        root = "/v1(?:beta)?"
        yield "POST", rf"{root}/models/[\w.-]+:batchGenerateContent", self.create
        yield "GET", f"{root}/batches", self.listing
        yield "DELETE", rf"{root}/batches/(\w+)", self.delete
        yield "GET", rf"{root}/batches/(\w+)", self.poll
        yield "POST", rf"{root}/batches/(\w+):cancel", self.cancel
        yield "GET", rf"/download{root}/files/(\w+):download", self.download

    def create(self, received):
        items = received.body["batch"]["inputConfig"]["requests"]["requests"]
        pairs = [(item["metadata"]["key"], item["request"]) for item in items]
        job = self.start("job", GEMINI, pairs)
        job.label = received.body["batch"].get("displayName")
        return "create", self.state(job)

    def cancel(self, received, id):
        super().cancel(received, id)
        return "cancel", {}

    def poll(self, received, id):
        return "results" if self.jobs[id].has_ended else "poll", self.state(self.jobs[id])

    def download(self, received, id):
        return "file", lines({"key": each.pop("metadata")["key"], **each} for each in self.results(self.jobs[id]))

    def state(self, job):
        stats = {"requestCount": len(job.requests), "successfulRequestCount": job.succeeded}
        stats["failedRequestCount"] = len(job.outcomes) - job.succeeded + len(job.never_run)
        word = {"done": "succeeded", "cancelling": "running"}.get(job.status, job.status).upper()
        metadata = {
            "displayName": job.label,
            "batchStats": {name: str(count) for name, count in stats.items() if count},
        }
        state = {"name": f"batches/{job.id}", "metadata": metadata | {"state": f"BATCH_STATE_{word}"}}
        if job.status == "failed":
            return state | {"done": True, "error": {"code": 3, "message": "The model has no batches."}}
        if job.status not in ("done", "cancelled"):  # an expired batch keeps no results
            return state
        output = {"inlinedResponses": {"inlinedResponses": list(self.results(job))}}
        output = {"responsesFile": f"files/{job.id}"} if self.answers_by_file else output
        return state | {"metadata": {"output": output, **state["metadata"]}, "done": True, "response": output}

    def results(self, job):
        for key in job.requests:
            outcome = job.outcomes.get(key)
            if isinstance(outcome, Reply):
                yield {"response": outcome.body(GEMINI), "metadata": {"key": key}}
            else:
                code = {None: 1, 400: 3, 429: 8, 500: 13}[outcome]
                yield {"error": {"code": code, "message": "It went wrong."}, "metadata": {"key": key}}


def cut_after(share):
    """A fault: the connection ends after this share of the body."""

    def fault(exchange, content):
        exchange.begin(200, {"content-length": len(content)})
        exchange.wfile.write(content[: int(len(content) * share)])
        exchange.close_connection = True

    return fault
