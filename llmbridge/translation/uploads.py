"""Uploaded files in a request and its reply: references take the place of large parts, and no id is kept."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection

from ..adapters.base import Request
from ..adapters.uploads import StoredFile, UploadFormat
from ..values.base import VendorData
from ..values.errors import LlmError
from ..values.forms.citations import read_annotations
from ..values.json import Json, at, merged, objects, standard_dumps, without
from ..values.media import Media
from ..values.messages import ChatMessage, content_parts, with_content_parts
from ..values.parts import Opaque, Text, with_native
from .repair.refused import media_in
from .request.prepare import RenderedRequest
from .target import Target

_PLACEHOLDER = "llmbridge-upload-"
_MEDIA_TYPE = re.compile(r"[!-~]+")  # an upload puts it in a header
_ABOVE_A_CITATION = frozenset(("response", "output", "item", "part", "message", "content", "content_block", "delta"))


class References:
    """How one call sends its large parts to one target. It is applied to a repaired request, as that is rendered.

    A part that has no file yet is rendered as a placeholder, which is never sent. That shows what must be
    uploaded, after every repair and cut, and without encoding any of it.
    """

    def __init__(self, format: UploadFormat, protocol: str, upload_over: int) -> None:
        self.format = format
        self._protocol = protocol
        self._upload_over = upload_over
        self._files: dict[str, StoredFile | None] = {}  # by `content_key`; None where the bytes go inline

    def apply(self, request: Request) -> Request:
        """A copy of the request, with references in the place of its large parts."""
        twin = copy.copy(request)
        twin.messages = [self._with_references(message) for message in request.messages]
        return twin

    def parts_in(self, rendered: RenderedRequest) -> dict[str, Media]:
        """The large parts that the rendered request refers to, by `content_key`.

        Its body is searched, since `provider_options` may have replaced the messages.
        """
        parts = [part for message in rendered.request.messages for part in self._large_parts_of(message)]
        return {
            content_key(part): part
            for part in parts
            if (file := self._file_for(part)) and standard_dumps(file.uri or file.id).encode() in rendered.content
        }

    def id_of(self, media: Media) -> str | None:
        """What stands for the part in a request, unless it goes inline."""
        file = self._files.get(content_key(media)) if media.size > self._upload_over else None
        return file.id if file else None

    def changes(self, message: ChatMessage) -> bool:
        """Whether one of its parts goes by reference."""
        return any(map(self._file_for, self._large_parts_of(message)))

    def use(self, content: str, file: StoredFile | None) -> bool:
        """Refer to this file from now on, or with None send the bytes. It says whether that is a change."""
        is_new = content not in self._files or self._files[content] != file
        self._files[content] = file
        return is_new

    def _file_for(self, media: Media) -> StoredFile | None:
        placeholder = _PLACEHOLDER + media.digest
        return self._files.get(content_key(media), StoredFile(placeholder, placeholder))

    def _large_parts_of(self, message: ChatMessage) -> list[Media]:
        parts = () if message.plain else media_in(message)
        return [
            part
            for part in parts
            if part.size > self._upload_over
            and self.format.takes(part, message.role)
            and _MEDIA_TYPE.fullmatch(part.media_type or "")
        ]

    def _with_references(self, message: ChatMessage) -> ChatMessage:
        blocks = {id(part): self._reference(part) for part in self._large_parts_of(message)}
        if not blocks:
            return message
        return with_content_parts(message, [blocks.get(id(part)) or part for part in content_parts(message)])

    def _reference(self, media: Media) -> Opaque | None:
        file = self._file_for(media)
        if file is None:
            return None
        block = self.format.reference(media, file)
        return Opaque(self._protocol, merged(block, media.native.fields) if media.native else block)


def content_key(media: Media) -> str:
    """A provider stores the type with the bytes. The name is no part of it."""
    return f"{media.digest} {media.media_type}"


def references_for(target: Target, upload_over: int) -> References | None:
    """None where the target stores no files, or has no address, which its request then reports."""
    kind = target.adapter.upload_format() if target.provider.fetches_files else None
    try:
        format = kind(target.endpoint.require_base_url(), target.provider) if kind else None
    except LlmError:
        return None
    return References(format, target.protocol, upload_over) if format else None


def _without_id(citation: Json, ids: Collection[str]) -> Json:
    return without(citation, "file_id") if citation.get("file_id") in ids else citation


def body_without_upload_ids(body: Json, ids: Collection[str]) -> Json:
    """A raw reply, one of its events or a part of either. Under llmbridge.sdk, these become the caller's history."""
    cleaned = dict(body)
    for name in body.keys() & _ABOVE_A_CITATION:
        if isinstance(value := body[name], dict):
            cleaned[name] = body_without_upload_ids(value, ids)
        elif isinstance(value, list):
            cleaned[name] = [body_without_upload_ids(each, ids) if isinstance(each, dict) else each for each in value]
    if citations := objects(body.get("citations")):
        cleaned["citations"] = [_without_id(each, ids) for each in citations]
    if isinstance(citation := body.get("citation"), dict):
        cleaned["citation"] = _without_id(citation, ids)
    if annotations := objects(body.get("annotations")):  # these cannot go back without their id
        cleaned["annotations"] = [each for each in annotations if each.get("file_id") not in ids]
    return cleaned


def event_without_upload_ids(event: Json, ids: Collection[str]) -> Json:
    """It is empty for an event that only announces an annotation that is left out."""
    return {} if at(event, "annotation", "file_id") in ids else body_without_upload_ids(event, ids)


def without_upload_ids(message: ChatMessage, ids: Collection[str]) -> ChatMessage:
    """The reply's message with its citations, and without the ids in them, which would tie a history to an upload."""
    parts, cited = list(message.parts), list(message.cited or ())
    for index, part in enumerate(parts):
        if type(part) is not Text or (native := part.native) is None:
            continue
        annotations = objects(at(native.fields, "content", "annotations"))
        cited += read_annotations([each for each in annotations if each.get("file_id") in ids], part.text)
        fields = body_without_upload_ids(native.fields, ids)
        parts[index] = with_native(part, VendorData(native.protocol, fields, native.issuer))
    message = message.with_parts(parts)
    message.cited = tuple(cited) or None
    return message
