"""OpenAI's files, which both of its wires refer to."""

from __future__ import annotations

from ...catalog.providers import Provider
from ...values.json import Json
from ...values.media import Image, Media
from ..base import PDF, is_image_or_pdf
from ..openai import resource_root
from ..uploads import LIFETIME, StoredFile, UploadFormat, UploadSteps


class _OpenAIUploads(UploadFormat):
    """OpenAI's file routes, without either wire's way to refer to a file."""

    def __init__(self, base_url: str, provider: Provider) -> None:
        self.url = f"{resource_root(base_url)}/files"
        self._purpose = provider.upload_purpose

    def upload(self, media: Media) -> UploadSteps:
        expiry = {"expires_after[anchor]": "created_at", "expires_after[seconds]": str(LIFETIME)}
        return self._upload_form(media, {"purpose": self._purpose, **expiry})


class ChatUploads(_OpenAIUploads):
    """OpenAI's files as Chat Completions refers to them."""

    def takes(self, media: Media, role: str) -> bool:
        """Only a `file` part has a form with an id."""
        is_another_part = isinstance(media, Image) or (media.native and "type" in media.native.fields)
        return role == "user" and media.media_type == PDF and not is_another_part

    def reference(self, media: Media, file: StoredFile) -> Json:
        return {"type": "file", "file": {"file_id": file.id}}


class ResponsesUploads(_OpenAIUploads):
    """OpenAI's files as Responses refers to them."""

    def takes(self, media: Media, role: str) -> bool:
        return role in ("user", "tool") and is_image_or_pdf(media)

    def reference(self, media: Media, file: StoredFile) -> Json:
        if isinstance(media, Image):
            return {"type": "input_image", "file_id": file.id, "detail": media.detail or "auto"}
        return {"type": "input_file", "file_id": file.id}
