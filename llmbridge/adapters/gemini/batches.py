"""Gemini's batches. The requests go inline, and the results come back inside the batch's state."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from urllib.parse import quote

from ...values.json import Json
from ...values.results import Batch, Status
from ..batches import BatchFormat, BatchResult, BatchState, ListedBatch, PostRequest, Splitter, as_id, path_segment
from ..fields import mapping, string
from . import api_root, model_path

_ENDINGS: dict[str, Status] = {"SUCCEEDED": "done", "FAILED": "failed", "EXPIRED": "expired", "CANCELLED": "cancelled"}
# A result's error has a gRPC code.
_CANCELLED = 1
_HTTP_STATUSES = {3: 400, 4: 504, 5: 404, 6: 409, 7: 403, 8: 429, 9: 400, 10: 409, 11: 400, 12: 501, 14: 503, 16: 401}
_LIST_OPENING = re.compile(r'"inlinedResponses"\s*:\s*\[')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


class GeminiBatches(BatchFormat):
    """The format of Gemini's batches."""

    def item(self, key: bytes, request: bytes) -> bytes:
        return b'{"request":%b,"metadata":{"key":"%b"}}' % (request, key)

    def creation(self, model: str, items: Sequence[bytes], file_id: str | None, label: str) -> PostRequest:
        url = f"{api_root(self.base_url)}/{model_path(model)}:batchGenerateContent"
        requests = b'{"requests":{"requests":[%b]}}' % b",".join(items)
        return PostRequest(url, b'{"batch":{"displayName":"%b","inputConfig":%b}}' % (label.encode(), requests))

    def url(self, id: str) -> str:
        return f"{api_root(self.base_url)}/batches/{path_segment(id.removeprefix('batches/'))}"

    def listing_url(self, cursor: str | None) -> str:
        after = f"&pageToken={path_segment(cursor)}" if cursor else ""
        return f"{api_root(self.base_url)}/batches?pageSize=100{after}"

    def parse_listing(self, body: Json) -> tuple[list[ListedBatch], str | None]:
        listed = [
            ListedBatch(as_id(fields["name"]), string(mapping(fields.get("metadata")).get("displayName")))
            for fields in body.get("operations", ())
        ]
        return listed, body.get("nextPageToken") or None

    def cancellation(self, id: str) -> PostRequest:
        return PostRequest(f"{self.url(id)}:cancel")

    def inline_results(self) -> Splitter:
        return _InlineResults()

    def parse_state(self, body: Json) -> BatchState:
        metadata, error = mapping(body.get("metadata")), mapping(body.get("error"))
        ending = _ENDINGS.get(string(metadata.get("state")).rpartition("_")[2])
        stats = mapping(metadata.get("batchStats"))
        counts = (int(stats.get(name, 0)) for name in ("requestCount", "successfulRequestCount", "failedRequestCount"))
        file = string(mapping(body.get("response")).get("responsesFile"))
        return BatchState(
            Batch(as_id(body["name"]), ending or ("failed" if error else "running"), *counts),
            self.protocol,
            result_urls=[self._download_url(file)] if file else [],
            problem=string(error.get("message")),
            stored_urls=[self.url(body["name"])],
        )

    def parse_result(self, record: Json, position: int) -> BatchResult:
        key = str(mapping(record.get("metadata")).get("key", record.get("key", position)))
        if not (error := mapping(record.get("error"))):
            return BatchResult(key, record["response"], model=string(record["response"].get("modelVersion")))
        if error.get("code") == _CANCELLED:
            return BatchResult(key, not_run_because="cancelled")
        return BatchResult(key, {"error": error}, _HTTP_STATUSES.get(error.get("code", 0), 500))

    def _download_url(self, file: str) -> str:
        origin, _, version = api_root(self.base_url).rpartition("/")
        return f"{origin}/download/{version}/{quote(file)}:download?alt=media"


class _InlineResults(Splitter):
    """The splitter of a batch's state, which lists the results twice. It leaves both lists empty."""

    def __init__(self) -> None:
        super().__init__()
        self._is_in_list = False
        self._lists_opened = 0

    def finish(self) -> list[bytes]:
        records = super().finish()
        self.rest += self._pending
        return records

    def _take(self) -> list[bytes]:
        pending, records, at = self._pending, [], 0
        text = pending.decode("latin-1")  # one character for each byte, wherever the last chunk was cut
        decode = json.JSONDecoder().raw_decode
        while True:
            if not self._is_in_list:
                if not (opening := _LIST_OPENING.search(text, at)):
                    break
                self.rest += pending[at : opening.end()]
                self._lists_opened += 1
                at = opening.end()
            at = gap.end() if (gap := _BETWEEN_ITEMS.match(text, at)) else at
            self._is_in_list = not text.startswith("]", at)
            if self._is_in_list:
                try:
                    end = decode(text, at)[1]
                except (ValueError, RecursionError):  # more of it is to come
                    break
                if self._lists_opened == 1:
                    records.append(bytes(pending[at:end]))
                at = end
        del pending[:at]
        return records
