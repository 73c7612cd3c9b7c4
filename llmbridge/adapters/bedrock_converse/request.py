"""A request as a Converse body, with its media, cache points and web search."""

from __future__ import annotations

import base64
import re
from contextlib import suppress

from ...catalog.converse import ConverseFamily
from ...tools.definition import Tool
from ...tools.inputs import VendorTool
from ...values.json import Json, dumps, loads, merged, nested, without
from ...values.media import Media, type_by_name
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from ..base import OutputFormat, Request, SearchForm, split_system

_MAX_POINTS = 4

_OFFICE = "application/vnd.openxmlformats-officedocument"
_FORMATS = {
    **{f"image/{name}": ("image", name) for name in ("png", "jpeg", "gif", "webp")},
    **{f"video/{name}": ("video", name) for name in ("mp4", "webm", "mpeg")},
    "video/quicktime": ("video", "mov"),
    "video/x-matroska": ("video", "mkv"),
    "video/x-flv": ("video", "flv"),
    "video/x-ms-wmv": ("video", "wmv"),
    "video/3gpp": ("video", "three_gp"),
    "application/pdf": ("document", "pdf"),
    "application/msword": ("document", "doc"),
    "application/vnd.ms-excel": ("document", "xls"),
    f"{_OFFICE}.wordprocessingml.document": ("document", "docx"),
    f"{_OFFICE}.spreadsheetml.sheet": ("document", "xlsx"),
    "text/plain": ("document", "txt"),
    "text/csv": ("document", "csv"),
    "text/html": ("document", "html"),
    "text/markdown": ("document", "md"),
}
_NAME_LIMIT = 190  # of 200, which leaves room for a number


def render(request: Request, settings: Json, family: ConverseFamily, model_fields: Json) -> Json:
    leading, history = split_system(request.messages)
    writer = _Writer(family, request.citations)
    system: list[Json] = []
    for message in leading:
        writer.add(message, system)
    turns = writer.turns(history)

    body: Json = {"system": system, "messages": turns} if system else {"messages": turns}
    if family.top_k_path and "topK" in settings:
        model_fields = model_fields | nested(family.top_k_path, settings.pop("topK"))
    if settings:
        body["inferenceConfig"] = settings
    if request.tools:
        body["toolConfig"] = _tool_config(request)
    if request.cache and family.cache_lifetimes:
        marks_tools = request.tools and family.is_anthropic  # the others refuse a point there
        add_automatic_points(body["toolConfig"]["tools"] if marks_tools else [], system, turns)
    if request.output:
        body["outputConfig"] = {"textFormat": _text_format(request.output)}
    if model_fields:
        body["additionalModelRequestFields"] = model_fields
    return body


def effort_fields(request: Request, family: ConverseFamily) -> Json:
    if request.reasoning is None or not (request.reasons or request.profile.reasons_by_default):
        return {}
    return merged(dict(family.reasoning_on_fields or {}), nested(family.effort_path, request.reasoning))


class _Writer:
    """The writer of one request's messages, which keeps the names of its documents apart."""

    def __init__(self, family: ConverseFamily, cites: bool) -> None:
        self._family = family
        self._cites = cites
        self._document_names: set[str] = set()

    def turns(self, history: list[ChatMessage]) -> list[Json]:
        """Neighbours of one role are merged, which also puts all results of a step in one turn."""
        turns: list[Json] = []
        for message in history:
            role = "assistant" if message.role == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            self.add(message, turns[-1]["content"])
        return turns

    def add(self, message: ChatMessage, blocks: list[Json]) -> None:
        for part in message.parts:
            blocks.append(self._block(part))
            if not message.plain and (mark := mark_of(part)) is not None:
                add_point(blocks, mark.get("ttl"))

    def _block(self, part: Part) -> Json:
        if type(part) is Text:
            return {"text": part.text}
        if type(part) is ToolCall:
            return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.borrow_arguments()}}
        if type(part) is ToolResult:
            return {"toolResult": self._result(part)}
        if isinstance(part, Media):
            return self._media(part)
        if type(part) is Reasoning:
            return {"reasoningContent": _reasoning(part)}
        assert type(part) is Opaque
        return part.data

    def _media(self, media: Media) -> Json:
        block = media_block(media, self._document_names)
        document = block.get("document")
        if self._cites and document and document["format"] in ("pdf", "txt"):  # the only formats that can be cited
            document["citations"] = {"enabled": True}
            if document["format"] == "txt" and not media.url:
                document["source"] = {"text": media.text}
        return block

    def _result(self, result: ToolResult) -> Json:
        content = result.content or ("Error" if result.is_error else "(empty)")  # a result must say something
        blocks = [self._result_text(content)] if isinstance(content, str) else [self._block(each) for each in content]
        fields = {"toolUseId": result.call_id, "content": blocks}
        if result.is_error and self._family.result_status:
            fields["status"] = "error"
        elif result.is_error:
            blocks.insert(0, {"text": "The call failed."})
        return fields

    def _result_text(self, text: str) -> Json:
        if self._family.json_results and text.startswith("{"):
            with suppress(ValueError):
                return {"json": loads(text)}
        return {"text": text}


def _reasoning(part: Reasoning) -> Json:
    """Its vendor data is Anthropic's block, or else what Converse sent besides the text."""
    fields = part.native.fields if part.native else {}
    if "redactedContent" in fields:
        return {"redactedContent": fields["redactedContent"]}
    if fields.get("type") == "redacted_thinking":
        return {"redactedContent": base64.b64encode(str(fields.get("data")).encode(errors="replace")).decode()}
    return {"reasoningText": without({"text": fields.get("thinking", part.text), "signature": fields.get("signature")})}


def _tool_config(request: Request) -> Json:
    config: Json = {"tools": [_tool(tool) for tool in request.tools]}
    choice = request.tool_choice
    if choice and choice.mode == "required":  # `auto` is the default, and some families refuse the field
        config["toolChoice"] = {"tool": {"name": choice.name}} if choice.name else {"any": {}}
    return config


def _tool(tool: Tool | VendorTool) -> Json:
    if isinstance(tool, VendorTool):
        return tool.fields
    spec: Json = {"name": tool.name, "inputSchema": {"json": tool.parameters}}
    if tool.description:
        spec["description"] = tool.description
    if tool.strict:
        spec["strict"] = True
    return {"toolSpec": spec}


def _text_format(output: OutputFormat) -> Json:
    definition = without({"name": output.name, "description": output.description, "schema": dumps(output.schema)})
    return {"type": "json_schema", "structure": {"jsonSchema": definition}}


def mark_of(part: Part) -> Json | None:
    """The part's `cache_control`. A result's content can hold no point, so a mark there counts as the result's."""
    for each in (part, *part.parts) if type(part) is ToolResult else (part,):
        if each.native is not None and isinstance(mark := each.native.fields.get("cache_control"), dict):
            return mark
    return None


def add_point(blocks: list[Json], lifetime: object = None) -> None:
    """Add a cache point, as late as it may stand: never first, nor after reasoning, a video or a document but a PDF."""
    end = len(blocks)
    while end and _refuses_point(blocks[end - 1]):
        end -= 1
    if end and "cachePoint" not in blocks[end - 1]:
        blocks.insert(
            end, {"cachePoint": {"type": "default", "ttl": "1h"} if lifetime == "1h" else {"type": "default"}}
        )


def _refuses_point(block: Json) -> bool:
    document = block.get("document")
    is_other_document = isinstance(document, dict) and document.get("format") != "pdf"
    return is_other_document or "video" in block or "reasoningContent" in block


def add_automatic_points(tools: list[Json], system: list[Json], turns: list[Json]) -> None:
    """Add a cache point after the last turn, and unless the caller placed any, after each part that calls may share."""
    contents = [turn["content"] for turn in turns]
    placed = sum("cachePoint" in block for blocks in (tools, system, *contents) for block in blocks)
    last = contents[-1]
    if not placed:
        add_point(tools)
        add_point(system)
        if last and "toolResult" not in last[-1]:
            final = last.pop()
            add_point(last if last or len(contents) == 1 else contents[-2])
            last.append(final)
    if placed < _MAX_POINTS:
        add_point(last)


def format_of(media: Media) -> tuple[str, str]:
    """The kind of block and its format, both empty if Converse has none."""
    return _FORMATS.get(media.media_type or type_by_name(media.url or "") or "", ("", ""))


def media_block(media: Media, document_names: set[str]) -> Json:
    """A document's name is added to `document_names`, since no two in a history may be the same."""
    kind, form = format_of(media)
    fields = {"format": form, "source": {"s3Location": {"uri": media.url}} if media.url else {"bytes": media.base64}}
    if kind == "document":
        fields["name"] = _fresh_name(media.filename or "", document_names)
    return {kind: fields}


def _fresh_name(filename: str, taken: set[str]) -> str:
    name = stem = re.sub(r"[^A-Za-z0-9_()\[\]-]+", " ", filename)[:_NAME_LIMIT].strip() or "Document"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem} ({number})"
    taken.add(name)
    return name


def search_form(family: ConverseFamily) -> SearchForm | None:
    return SearchForm(tool={"systemTool": {"name": family.search_tool}}) if family.search_tool else None
