"""OpenAI's batches, for both of its wires: the requests go up as a file, and the results come back as two."""

from __future__ import annotations

from collections.abc import Sequence

import httpx

from ...values.base import CHAT, RESPONSES
from ...values.json import Json, standard_dumps
from ...values.results import Batch, Status
from ..batches import BatchFormat, BatchResult, BatchState, ListedBatch, PostRequest, as_id, path_segment
from ..fields import count, mapping, mappings, string
from ..openai import resource_root

_PATHS = {CHAT: "/chat/completions", RESPONSES: "/responses"}
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("validating", "in_progress", "finalizing", "cancelling"), "running"),
    "completed": "done",
    "failed": "failed",
    "expired": "expired",
    "cancelled": "cancelled",
}
_NOT_RUN: dict[str, Status] = {"batch_expired": "expired", "batch_cancelled": "cancelled"}
_PROBLEMS_SHOWN = 5


class OpenAIBatches(BatchFormat):
    """The format of OpenAI's batches."""

    def __init__(self, base_url: str, protocol: str) -> None:
        super().__init__(resource_root(base_url), protocol)
        self._endpoint = f"/v1{_PATHS[protocol]}"

    def item(self, key: bytes, request: bytes) -> bytes:
        return b'{"custom_id":"%b","method":"POST","url":"%b","body":%b}\n' % (key, self._endpoint.encode(), request)

    def upload(self, items: Sequence[bytes]) -> PostRequest:
        url = f"{self.base_url}/files"
        file = ("batch.jsonl", b"".join(items), "application/jsonl")
        form = httpx.Request("POST", url, data={"purpose": "batch"}, files={"file": file})
        return PostRequest(url, form.read(), form.headers["content-type"])

    def creation(self, model: str, items: Sequence[bytes], file_id: str | None, label: str) -> PostRequest:
        fields = {"input_file_id": file_id, "endpoint": self._endpoint, "completion_window": "24h"}
        return PostRequest(f"{self.base_url}/batches", standard_dumps(fields).encode())

    def url(self, id: str) -> str:
        return f"{self.base_url}/batches/{path_segment(id)}"

    def upload_urls(self, file_id: str | None) -> list[str]:
        return [self._file_url(file_id)] if file_id else []

    def listing_url(self, cursor: str | None) -> str:
        return f"{self.base_url}/batches?limit=100" + (f"&after={path_segment(cursor)}" if cursor else "")

    def parse_listing(self, body: Json) -> tuple[list[ListedBatch], str | None]:
        listed = [
            ListedBatch(as_id(each["id"]), string(each.get("input_file_id")), 0, count(each, "created_at") or None)
            for each in body["data"]
        ]
        return listed, listed[-1].id if body.get("has_more") else None

    def parse_state(self, body: Json) -> BatchState:
        counts = (count(body, "request_counts", name) for name in ("total", "completed", "failed"))
        endpoint = string(body.get("endpoint")) or self._endpoint
        result_files = list(filter(None, (body.get("output_file_id"), body.get("error_file_id"))))
        problems = mappings(mapping(body.get("errors")).get("data"))
        return BatchState(
            Batch(as_id(body["id"]), _STATUSES[body["status"]], *counts),
            protocol=next((protocol for protocol, path in _PATHS.items() if endpoint.endswith(path)), None),
            result_urls=[self._content_url(file_id) for file_id in result_files],
            input_url=self._content_url(body["input_file_id"]) if body.get("input_file_id") else None,
            problem="; ".join(map(_problem, problems[:_PROBLEMS_SHOWN])),
            stored_urls=list(map(self._file_url, result_files)),
        )

    def parse_result(self, record: Json, position: int) -> BatchResult:
        key, response, error = as_id(record["custom_id"]), mapping(record.get("response")), record.get("error")
        status, request_id = count(response, "status_code") or 200, string(response.get("request_id")) or None
        if not_run_because := _NOT_RUN.get(string(mapping(error).get("code"))):
            return BatchResult(key, not_run_because=not_run_because)
        if body := mapping(response.get("body")):
            return BatchResult(key, body, status, string(body.get("model")), request_id)
        return BatchResult(key, {"error": error}, status, None, request_id) if error or response else BatchResult(key)

    def _content_url(self, file_id: str) -> str:
        return f"{self._file_url(file_id)}/content"

    def _file_url(self, file_id: str) -> str:
        return f"{self.base_url}/files/{path_segment(as_id(file_id))}"


def _problem(fields: Json) -> str:
    line = f"line {fields['line']}: " if fields.get("line") is not None else ""
    return f"{line}{fields.get('message') or fields.get('code')}"
