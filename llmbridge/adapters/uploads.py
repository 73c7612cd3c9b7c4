"""What a wire must know to store a file and to refer to it, and the multipart form that two vendors take."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

import httpx

from ..catalog.providers import Provider
from ..values.json import Json
from ..values.media import Media
from .batches import as_id, path_segment

LIFETIME = 48 * 3600  # seconds. Gemini's is fixed at this, and the others are asked for it.
_LONGEST_STEM = 200
_EXTENSIONS = {"text/plain": "txt"}


class FileRequest(NamedTuple):
    """One request to a provider's file routes. Its body is in parts, so that a file is never copied into it."""

    method: str
    url: str
    body: Sequence[bytes | memoryview] = ()
    headers: Mapping[str, str] = {}
    needed_header: str | None = None  # an answer that lacks it is asked for again


class FileResponse(NamedTuple):
    """The answer to a `FileRequest`. An empty body is an empty object."""

    body: Json
    headers: Mapping[str, str]


class StoredFile(NamedTuple):
    """A file at a provider."""

    id: str
    uri: str = ""  # where requests name it by that
    is_ready: bool = True


UploadSteps = Generator[FileRequest, FileResponse, StoredFile]


class UploadFormat(ABC):
    """A wire's file routes. A KeyError, TypeError or the like from reading an answer is reported as a ProtocolError."""

    url: str  # of the list of files

    @abstractmethod
    def __init__(self, base_url: str, provider: Provider) -> None: ...

    @abstractmethod
    def takes(self, media: Media, role: str) -> bool:
        """Whether a message of this role can hold the part by reference."""

    @abstractmethod
    def upload(self, media: Media) -> UploadSteps:
        """It yields each request, is sent its answer, and returns the file."""

    @abstractmethod
    def reference(self, media: Media, file: StoredFile) -> Json:
        """The block that takes the part's place, less the part's own vendor fields."""

    def parse_file(self, body: Json) -> StoredFile:
        return StoredFile(as_id(body["id"]))

    def file_url(self, file: StoredFile) -> str:
        """Where to GET the file's state, and to DELETE it."""
        return f"{self.url}/{path_segment(file.id)}"

    def _upload_form(self, media: Media, fields: Mapping[str, str]) -> UploadSteps:
        """httpx writes the form around an empty file, and the bytes go in between."""
        form = httpx.Request("POST", self.url, data=fields, files={"file": (name_of(media), b"", media.media_type)})
        head, delimiter, tail = form.read().rpartition(b"\r\n--")
        headers = {"content-type": form.headers["content-type"]}
        response = yield FileRequest("POST", self.url, (head, media.data or b"", delimiter + tail), headers)
        return self.parse_file(response.body)


def name_of(media: Media) -> str:
    """The file's name without what Anthropic refuses in one, and with the ending by which OpenAI tells its type."""
    name = re.sub(r'[<>:"|?*\\/\x00-\x1f\x7f-\x9f\ud800-\udfff]', "_", media.filename or "")
    kind = media.media_type or ""
    extension = _EXTENSIONS.get(kind) or re.sub(r"\W", "", kind.partition("/")[2])[:16]
    stem = re.sub(rf"(?i)\.{extension}$", "", name).strip()[:_LONGEST_STEM]
    return f"{stem or 'file'}.{extension}"
