"""Anthropic's Files API."""

from __future__ import annotations

from ...catalog.providers import Provider
from ...values.json import Json
from ...values.media import Image, Media
from ..base import is_image_or_pdf
from ..uploads import LIFETIME, StoredFile, UploadFormat, UploadSteps
from . import api_root


class AnthropicUploads(UploadFormat):
    """The file routes of Anthropic."""

    def __init__(self, base_url: str, provider: Provider) -> None:
        self.url = f"{api_root(base_url)}/v1/files"

    def takes(self, media: Media, role: str) -> bool:
        return role in ("user", "tool") and (is_image_or_pdf(media) or media.media_type == "text/plain")

    def upload(self, media: Media) -> UploadSteps:
        return self._upload_form(media, {"expires_in_seconds": str(LIFETIME)})

    def reference(self, media: Media, file: StoredFile) -> Json:
        kind = "image" if isinstance(media, Image) else "document"
        return {"type": kind, "source": {"type": "file", "file_id": file.id}}
