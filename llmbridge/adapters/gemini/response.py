"""A generateContent body as a reply, with its sources and log probabilities, and a Content as messages."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from ...catalog.billing import billed_searches
from ...values.annotations import Citation, Logprob, Span, citation, read_logprobs
from ...values.base import GEMINI, VendorData, native_of
from ...values.errors import InvalidRequestError, malformed
from ...values.forms.blocks import as_dict
from ...values.json import Json, dumps, without
from ...values.media import File, Image
from ...values.messages import ChatMessage, build_message, check_parts
from ...values.parts import MINTED_ID_PREFIX, Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from ...values.replies import ChatResponse, Choice, StopReason
from ...values.usage import Usage
from ..fields import count, inner, listed, mapping, mappings, string
from ..streaming import gather

_FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION", "MODEL_ARMOR")
_STOP_REASONS: dict[str, StopReason] = {
    **dict.fromkeys((*_FILTERED, "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), "content_filter"),
    "": "stop",
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "pause",
}
_MEDIA = {"AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}
_UNITS = {
    "promptTokensDetails": "input_{}_tokens",
    "toolUsePromptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}

_ROLES = {"model": "assistant", "user": "user", "tool": "user", None: "user"}
_OTHER_TAGS = ("type", "kind", "partKind")  # other libraries have `parts` too, and tag each; Gemini's have no tag


def parse(body: Json) -> ChatResponse[Any]:
    candidates = mappings(body.get("candidates"))
    choices = [_choice(candidate) for candidate in candidates]
    if not choices:
        if not (reason := block_reason(body)):
            raise ValueError("it has no candidates")
        choices = [Choice(build_message("assistant", ()), "content_filter", reason)]
    usage = inner(body, "usageMetadata")
    thoughts = count(usage, "thoughtsTokenCount")
    reply: ChatResponse[Any] = ChatResponse(
        choices=choices,
        usage=Usage(
            count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
            count(usage, "candidatesTokenCount") + thoughts,
            count(usage, "cachedContentTokenCount"),
            0,
            thoughts,
        ),
        id=string(body.get("responseId")),
        model=string(body.get("modelVersion")),
    )
    reply.surcharges = _media_tokens(usage)
    if queries := sum(_query_count(candidate) for candidate in candidates if "groundingMetadata" in candidate):
        reply.surcharges["web_searches"] = billed_searches(reply.model or "", queries)
    if tier := usage.get("serviceTier") or usage.get("trafficType"):  # the second is Vertex AI's
        reply.terms = {"service_tier": str(tier).lower().removeprefix("on_demand_")}
    return reply


def _media_tokens(usage: Json) -> dict[str, int]:
    tokens: dict[str, int] = {}
    for field in usage.keys() & _UNITS.keys():
        for share in listed(usage, field):
            if medium := _MEDIA.get(str(share.get("modality"))):
                unit = _UNITS[field].format(medium)
                tokens[unit] = tokens.get(unit, 0) + count(share, "tokenCount")
    return tokens


def _query_count(candidate: Json) -> int:
    """Empty and repeated queries are not billed."""
    queries = inner(candidate, "groundingMetadata").get("webSearchQueries")
    return len({str(query) for query in queries if query}) if isinstance(queries, list) else 0


def block_reason(body: Json) -> str:
    return string(mapping(body.get("promptFeedback")).get("blockReason"))


def parts_of(candidate: Json) -> list[Json]:
    return mappings(mapping(candidate.get("content")).get("parts"))


def _choice(candidate: Json) -> Choice:
    raw = string(candidate.get("finishReason"))
    if not raw and candidate.get("content") is None:
        raise ValueError("a candidate has neither content nor a finish reason")
    parts = [part for fields in parts_of(candidate) if (part := read_part(fields))]
    choice = Choice(build_message("assistant", parts), _STOP_REASONS.get(raw, "other"), raw or None)
    if "groundingMetadata" in candidate:
        choice.message.cited = read_citations(candidate) or None
    if "logprobsResult" in candidate:
        choice.logprobs = read_candidate_logprobs(candidate)
    return choice


def read_part(fields: Json) -> Part | None:
    part: Part
    if fields.get("functionCall") is not None:
        call = mapping(fields["functionCall"])
        arguments = {} if call.get("args") is None else call["args"]
        if not (name := string(call.get("name"))):
            raise ValueError("a call has no name")
        id = string(call.get("id"))
        part = (
            ToolCall.from_object(id, name, arguments)
            if type(arguments) is dict
            else ToolCall(id, name, dumps(arguments))
        )
        part.native = native_of(GEMINI, without(fields, "functionCall"))
    elif fields.get("thought") and "text" in fields:
        part = Reasoning(string(fields["text"]), VendorData(GEMINI, fields))
    elif "text" in fields:
        part = Text(string(fields["text"]), native_of(GEMINI, without(fields, "text", "thought")))
        if not part.text and part.native is None:
            return None
    elif "inlineData" in fields and not fields.get("thought"):
        blob = mapping(fields["inlineData"])
        kind = string(blob.get("mimeType"))
        part = (Image if kind.startswith("image/") else File).from_base64(string(blob.get("data")), kind)
        part.native = VendorData(GEMINI, without(fields, "inlineData"))
    elif fields.keys() == {"thoughtSignature"}:
        part = Text("", VendorData(GEMINI, fields))
    else:
        return Opaque(GEMINI, fields) if fields else None
    return part


def join_segments(bodies: Sequence[Json]) -> Json:
    """One body with the parts of every segment and the sum of their usage. Its other details are the last one's."""
    firsts = [candidate for body in bodies for candidate in mappings(body.get("candidates"))[:1]]
    content = {"role": "model", "parts": [part for candidate in firsts for part in parts_of(candidate)]}
    usages = [mapping(body.get("usageMetadata")) for body in bodies]
    names = {name: None for usage in usages for name in usage if name.endswith("TokenCount")}
    return {
        **bodies[-1],
        "candidates": [{**firsts[-1], **_joined_details(firsts), "content": content}],
        "usageMetadata": usages[-1] | {name: sum(count(usage, name) for usage in usages) for name in names},
    }


def _joined_details(segments: list[Json]) -> Json:
    joiners = {"groundingMetadata": joined_grounding, "logprobsResult": joined_logprobs}
    return {name: join(segments) for name, join in joiners.items() if any(name in each for each in segments)}


def read_citations(candidate: Json) -> tuple[Citation, ...]:
    """One for each pair of a passage and a source that supports it."""
    grounding = inner(candidate, "groundingMetadata")
    sources = [_source(chunk) for chunk in listed(grounding, "groundingChunks")]
    texts = _texts(candidate)
    found = []
    for support in listed(grounding, "groundingSupports"):
        span = _span(inner(support, "segment"), texts)
        cited = [sources[index] for index in _indices(support) if index < len(sources)]
        found += [citation(source.get("uri"), source.get("title"), source.get("text"), span) for source in cited]
    return tuple(found)


def joined_grounding(segments: list[Json]) -> Json:
    """The `groundingMetadata` of a reply whose candidate came in these segments, each with its own."""
    chunks: list[Json] = []
    supports: list[Json] = []
    earlier_parts = 0
    for segment in segments:
        grounding = inner(segment, "groundingMetadata")
        for support in listed(grounding, "groundingSupports"):
            passage = inner(support, "segment")
            passage = passage | {"partIndex": earlier_parts + count(passage, "partIndex")} if earlier_parts else passage
            indices = [len(chunks) + index for index in _indices(support)]
            supports.append(support | {"segment": passage, "groundingChunkIndices": indices})
        chunks += listed(grounding, "groundingChunks")
        earlier_parts += len(_texts(segment))
    last = inner(segments[-1], "groundingMetadata")  # earlier segments' queries are billed already
    return last | {"groundingChunks": chunks, "groundingSupports": supports}


def _texts(candidate: Json) -> list[str]:
    """What each part adds to the reply's text."""
    parts = listed(inner(candidate, "content"), "parts")
    return ["" if part.get("thought") else part.get("text") or "" for part in parts]


def _source(chunk: Json) -> Json:
    """A chunk has one field, named for its kind: `web`, `retrievedContext`, `maps`."""
    return next((fields for fields in chunk.values() if isinstance(fields, dict)), {})


def _indices(support: Json) -> list[int]:
    written = support.get("groundingChunkIndices")
    return [index for index in written if type(index) is int and index >= 0] if isinstance(written, list) else []


def _span(segment: Json, texts: list[str]) -> Span | None:
    """The offsets are UTF-8 bytes. They are sometimes off, so the segment's own words have the last say."""
    text, words = "".join(texts), segment.get("text")
    base = sum(map(len, texts[: count(segment, "partIndex")]))
    content = text[base:].encode(errors="replace")
    start, end = (base + _characters(content, count(segment, name)) for name in ("startIndex", "endIndex"))
    if not words or not isinstance(words, str) or text[start:end] == words:
        return start, end
    offsets = [offset for offset in (text.rfind(words, 0, start + len(words)), text.find(words, start)) if offset >= 0]
    if not offsets:
        return start, end
    nearest = min(offsets, key=lambda offset: abs(offset - start))
    return nearest, nearest + len(words)


def _characters(content: bytes, size: int) -> int:
    return len(content[:size].decode(errors="ignore"))


def read_candidate_logprobs(candidate: Json) -> list[Logprob]:
    result = inner(candidate, "logprobsResult")
    chosen = map(_scored, listed(result, "chosenCandidates"))
    tops = [map(_scored, listed(top, "candidates")) for top in listed(result, "topCandidates")]
    return read_logprobs(zip(chosen, chain(tops, repeat(())), strict=False))


def joined_logprobs(segments: list[Json]) -> Json:
    """The `logprobsResult` of a reply whose candidate came in these segments."""
    joined: Json = {"chosenCandidates": [], "topCandidates": []}
    for segment in segments:
        gather(joined, inner(segment, "logprobsResult"))
    return joined


def _scored(fields: Json) -> tuple[object, object]:
    return fields.get("token", ""), fields.get("logProbability", 0)  # Google's JSON leaves out what is empty or 0


def read_turn(content: Json) -> list[ChatMessage]:
    """A Content from a caller's history. Each function response in it is a message of its own."""
    if (role := _ROLES.get(content.get("role"))) is None:
        raise malformed("role", '"user" or "model" in a Gemini content', content["role"])
    results, parts = [], []
    for fields in _parts(content["parts"]):
        if answer := mapping(fields.get("functionResponse")):
            result = _result(answer)
            check_parts("tool", [result])
            results.append(build_message("tool", [result]))
        elif part := read_part(fields):
            parts.append(part.renamed(_id(part.id, part.name), part.name) if type(part) is ToolCall else part)
    check_parts(role, parts)
    return [*results, build_message(role, parts)] if parts or not results else results


def _parts(listed: object) -> Iterator[Json]:
    if not isinstance(listed, list | tuple):
        raise malformed("parts", "a list", listed)
    for index, written in enumerate(listed):
        part = {"text": written} if isinstance(written, str) else as_dict(written)
        if part is None:
            raise malformed(f"parts[{index}]", "a dict", written)
        fields = _as_on_the_wire(part)
        if fields.get("type") == "text" and "text" in fields:
            fields = {"text": fields["text"]}
        elif tag := next((fields[name] for name in _OTHER_TAGS if name in fields), None):
            raise InvalidRequestError(f"parts[{index}] is a {tag} part of another library, and only Gemini's are read")
        yield fields


def _as_on_the_wire(part: Json) -> Json:
    """The SDK's own dumps have snake_case names and nulls, and its base64 is the URL-safe kind."""

    def renamed(fields: Json) -> Json:
        return {_in_camel_case(name): _as_json(value) for name, value in without(fields).items()}

    fields = {name: renamed(value) if isinstance(value, dict) else value for name, value in renamed(part).items()}
    if blob := mapping(fields.get("inlineData")):
        blob["data"] = string(blob.get("data")).replace("-", "+").replace("_", "/")
    return fields


def _in_camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def _as_json(value: object) -> object:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def _id(id: str, name: str) -> str:
    return id or MINTED_ID_PREFIX + name  # without ids, Gemini pairs calls and results by name


def _result(answer: Json) -> ToolResult:
    response = mapping(answer.get("response"))
    value = next(iter(response.values())) if response.keys() in ({"output"}, {"error"}) else response
    text = value if isinstance(value, str) else dumps(value)
    media: list[Part] = [part for each in mappings(answer.get("parts")) if (part := read_part(_as_on_the_wire(each)))]
    id = _id(string(answer.get("id")), string(answer.get("name")))
    return ToolResult(id, [Text(text), *media] if media else text, response.keys() == {"error"})
