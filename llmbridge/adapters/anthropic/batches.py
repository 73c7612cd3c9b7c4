"""Anthropic's Message Batches."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from ...values.json import Json
from ...values.results import Batch, Status
from ..batches import BatchFormat, BatchResult, BatchState, ListedBatch, PostRequest, as_id, path_segment
from ..fields import count, mapping, string
from . import api_root

_NOT_RUN: dict[str, Status] = {"canceled": "cancelled", "expired": "expired"}


class AnthropicBatches(BatchFormat):
    """The format of Anthropic's batches, whose requests go inline."""

    def item(self, key: bytes, request: bytes) -> bytes:
        return b'{"custom_id":"%b","params":%b}' % (key, request)

    def creation(self, model: str, items: Sequence[bytes], file_id: str | None, label: str) -> PostRequest:
        return PostRequest(f"{api_root(self.base_url)}/v1/messages/batches", b'{"requests":[%b]}' % b",".join(items))

    def url(self, id: str) -> str:
        return f"{api_root(self.base_url)}/v1/messages/batches/{path_segment(id)}"

    def listing_url(self, cursor: str | None) -> str:
        after = f"&after_id={path_segment(cursor)}" if cursor else ""
        return f"{api_root(self.base_url)}/v1/messages/batches?limit=100{after}"

    def parse_listing(self, body: Json) -> tuple[list[ListedBatch], str | None]:
        listed = []
        for fields in body["data"]:
            batch, created = (
                self.parse_state(fields).batch,
                datetime.fromisoformat(f"{fields['created_at'][:19]}+00:00"),
            )
            listed.append(ListedBatch(batch.id, None, batch.total, created.timestamp()))
        return listed, listed[-1].id if body.get("has_more") else None

    def parse_state(self, body: Json) -> BatchState:
        id, counts = as_id(body["id"]), body.get("request_counts")
        status: Status = "running"
        if body["processing_status"] == "ended":
            status = next((ending for word, ending in _NOT_RUN.items() if count(counts, word)), "done")
        succeeded = count(counts, "succeeded")
        failed = sum(count(counts, word) for word in ("errored", *_NOT_RUN))
        batch = Batch(id, status, count(counts, "processing") + succeeded + failed, succeeded, failed)
        # `results_url` is not followed, so that the key goes nowhere but to the base URL.
        return BatchState(batch, self.protocol, [f"{self.url(id)}/results"], stored_urls=[self.url(id)])

    def parse_result(self, record: Json, position: int) -> BatchResult:
        key, result = as_id(record["custom_id"]), record["result"]
        if result["type"] in _NOT_RUN:
            return BatchResult(key, not_run_because=_NOT_RUN[result["type"]])
        body = mapping(result.get("message") or result.get("error"))
        return BatchResult(key, body, model=string(body.get("model")))
