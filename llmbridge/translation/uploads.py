"""Uploaded files in a request and its reply: references take the place of large parts, and no id is kept."""

from __future__ import annotations

import copy
from collections.abc import Collection

from ..adapters.base import Request
from ..adapters.uploads import StoredFile, UploadFormat
from ..values.base import VendorData
from ..values.forms.citations import read_annotations
from ..values.json import at, merged, objects, without
from ..values.media import Media
from ..values.messages import ChatMessage
from ..values.parts import Opaque, Text, with_native
from .repair.refused import media_in
from .target import Target

PLACEHOLDER = "llmbridge-upload-"


class References:
    """How one call sends its large parts to one target. It is applied to a repaired request, as that is rendered.

    A part that has no entry in `files` is rendered as a placeholder, which is never sent. That shows what must be
    uploaded, after every repair and cut, and without encoding any of it.
    """

    def __init__(self, format: UploadFormat, protocol: str, upload_over: int) -> None:
        self._format = format
        self._protocol = protocol
        self._upload_over = upload_over
        self.files: dict[str, StoredFile | None] = {}  # by `content_key`; None where the bytes go inline

    def large_parts(self, request: Request) -> dict[str, Media]:
        """Those that can go by reference, by `content_key`."""
        return {content_key(part): part for message in request.messages for part in self._large_parts_of(message)}

    def __call__(self, request: Request) -> Request:
        twin = copy.copy(request)
        twin.messages = [self._with_references(message) for message in request.messages]
        return twin

    def _large_parts_of(self, message: ChatMessage) -> list[Media]:
        parts = () if message.plain else media_in(message)
        return [part for part in parts if part.size > self._upload_over and self._format.takes(part, message.role)]

    def _with_references(self, message: ChatMessage) -> ChatMessage:
        blocks = {id(part): self._reference(part) for part in self._large_parts_of(message)}
        if not blocks:
            return message
        is_result = message.role == "tool"
        parts = [blocks.get(id(part)) or part for part in (message.result.parts if is_result else message.parts)]
        return message.with_parts([message.result.with_content(parts)] if is_result else parts)

    def _reference(self, media: Media) -> Opaque | None:
        placeholder = PLACEHOLDER + media.digest
        file = self.files.get(content_key(media), StoredFile(placeholder, placeholder))
        if file is None:
            return None
        block = self._format.reference(media, file)
        return Opaque(self._protocol, merged(block, media.native.fields) if media.native else block)


def content_key(media: Media) -> str:
    """A provider stores the type with the bytes. The name is no part of it."""
    return f"{media.digest} {media.media_type}"


def upload_format_of(target: Target) -> UploadFormat | None:
    kind = target.adapter.upload_format() if target.provider.fetches_files else None
    return kind(target.endpoint.require_base_url(), target.provider) if kind else None


def without_upload_ids(message: ChatMessage, ids: Collection[str]) -> ChatMessage:
    """The reply's message with its citations, and without the ids in them, which would tie a history to an upload."""
    parts, cited = list(message.parts), list(message.cited or ())
    for index, part in enumerate(parts):
        if type(part) is not Text or (native := part.native) is None:
            continue
        fields = dict(native.fields)
        if citations := objects(fields.get("citations")):
            fields["citations"] = [
                without(each, "file_id") if each.get("file_id") in ids else each for each in citations
            ]
        annotations = objects(at(fields, "content", "annotations"))
        if ours := [each for each in annotations if each.get("file_id") in ids]:  # these cannot go back without it
            cited += read_annotations(ours, part.text)
            fields["content"] = fields["content"] | {"annotations": [each for each in annotations if each not in ours]}
        parts[index] = with_native(part, VendorData(native.protocol, fields, native.issuer))
    message = message.with_parts(parts)
    message.cited = tuple(cited) or None
    return message
