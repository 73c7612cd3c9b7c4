"""The Gemini API's files: a resumable upload, after which a file may need time to be processed."""

from __future__ import annotations

import httpx

from ...catalog.providers import Provider
from ...values.json import Json, standard_dumps
from ...values.media import Media
from ..batches import as_id
from ..fields import inner
from ..uploads import FileRequest, StoredFile, UploadFormat, UploadSteps, name_of
from . import api_root

_PIECE = 8 << 20  # as in Google's SDK


class GeminiUploads(UploadFormat):
    """The file routes of the Gemini API."""

    def __init__(self, base_url: str, provider: Provider) -> None:
        root, _, version = api_root(base_url).rpartition("/")
        self.url = f"{root}/{version}/files"
        self._start_url = f"{root}/upload/{version}/files"

    def takes(self, media: Media, role: str) -> bool:
        """A function's response takes only inline data, and the model's own images are signed."""
        return role == "user"

    def upload(self, media: Media) -> UploadSteps:
        data, kind = memoryview(media.data or b""), media.media_type or ""
        headers = {
            "x-goog-upload-protocol": "resumable",
            "x-goog-upload-header-content-length": str(len(data)),
            "x-goog-upload-header-content-type": kind,
        }
        about = standard_dumps({"file": {"display_name": name_of(media), "mime_type": kind, "size_bytes": len(data)}})
        start = headers | {"x-goog-upload-command": "start"}
        response = yield FileRequest("POST", self._start_url, [about.encode()], start)
        # Whatever host the answer names, the bytes and the key go to the client's own.
        try:
            path = httpx.URL(response.headers["x-goog-upload-url"]).raw_path
            url = str(httpx.URL(self.url).copy_with(raw_path=path))
        except httpx.InvalidURL:
            raise ValueError("x-goog-upload-url is not a URL") from None
        for offset in range(0, len(data), _PIECE):
            command = "upload" if offset + _PIECE < len(data) else "upload, finalize"
            piece_headers = headers | {"x-goog-upload-command": command, "x-goog-upload-offset": str(offset)}
            response = yield FileRequest(
                "POST", url, [data[offset : offset + _PIECE]], piece_headers, "x-goog-upload-status"
            )
        return self.parse_file(response.body["file"])

    def parse_file(self, body: Json) -> StoredFile:
        if body.get("state") == "FAILED":
            raise ValueError(f"its processing failed: {inner(body, 'error').get('message')}")
        id = as_id(body["name"]).removeprefix("files/")
        return StoredFile(id, as_id(body["uri"]), is_ready=body.get("state") != "PROCESSING")

    def reference(self, media: Media, file: StoredFile) -> Json:
        return {"fileData": {"mimeType": media.media_type, "fileUri": file.uri}}
