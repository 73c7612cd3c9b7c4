"""A Chat Completions body as a reply, with every compatible vendor's quirks."""

from __future__ import annotations

from itertools import chain, repeat
from typing import Any

from ...catalog.errors import DISCARDED_TURNS, FAILED_FINISHES
from ...values.annotations import Citation, Logprob, citation, read_logprobs
from ...values.forms.read import read_common, read_message
from ...values.json import Json, without
from ...values.messages import ChatMessage, build_message, plain_message
from ...values.parts import Reasoning, Text
from ...values.replies import ChatResponse, Choice, StopReason
from ...values.usage import Usage
from ..errors import error_from_body
from ..fields import count, counts, inner, listed, mapping, mappings, string
from ..openai import note_tier, read_entries

STOP_REASONS: dict[str, StopReason] = {
    **dict.fromkeys(("", "stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("tool_calls", "function_call"), "tool_calls"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "sensitive"), "content_filter"),
}
# They describe the reply and are no part of the turn; servers refuse some of them in a request.
_REPLY_ONLY = ("role", "annotations", "executed_tools", "channel", "index", "token_id", "name", "type", "llmbridge")
_SURCHARGES = {
    "input_audio_tokens": ("prompt_tokens_details", "audio_tokens"),
    "output_audio_tokens": ("completion_tokens_details", "audio_tokens"),
    "output_image_tokens": ("completion_tokens_details", "image_tokens"),
    "web_searches": ("server_tool_use", "web_search_requests"),  # OpenRouter's
}


def parse(body: Json) -> ChatResponse[Any]:
    if "x_groq" in body and (cause := inner(body, "x_groq").get("error")):
        raise error_from_body(200, {"error": f"the provider stopped the reply early: {cause}", "code": cause})
    choices = [_choice(choice, body) for choice in mappings(body.get("choices"))]
    if not choices:
        raise ValueError("it has no choices")
    usage = body.get("usage") or inner(body, "x_groq").get("usage")
    reply: ChatResponse[Any] = ChatResponse(
        choices=choices, usage=_usage(usage), id=string(body.get("id")), model=string(body.get("model"))
    )
    reply.surcharges = counts(usage, _SURCHARGES)
    note_tier(reply, body)
    return reply


def without_error_mark(body: Json) -> Json:
    """The body less the marks of a failure, so that what had arrived can be read."""
    choices = [without(choice, "error") for choice in mappings(body.get("choices"))]
    groq = without(inner(body, "x_groq"), "error")
    return without({**body, "choices": choices, "x_groq": groq or None})


def _choice(choice: Json, body: Json) -> Choice:
    if choice.get("error"):
        raise error_from_body(200, {"error": choice["error"]})
    raw = string(choice.get("finish_reason"))
    if native := choice.get("native_finish_reason"):  # OpenRouter may call a failure or a discarded turn a stop
        word = str(native).lower()
        raw = native if word in FAILED_FINISHES or (word in DISCARDED_TURNS and raw not in FAILED_FINISHES) else raw
    stop_reason = STOP_REASONS.get(raw.strip().lower(), "other")
    if choice.get("message") is None and stop_reason != "content_filter" and raw not in FAILED_FINISHES:
        raise ValueError("a choice has no message")
    fields = mapping(choice.get("message"))
    message = read_reply_message(fields)
    if fields.get("refusal"):
        stop_reason = "content_filter"
    read = Choice(message, stop_reason, raw or None)
    if fields.get("annotations") or "executed_tools" in fields or "citations" in body or "search_results" in body:
        message.cited = read_citations(body, fields, read.text) or None
    if choice.get("logprobs"):
        read.logprobs = read_choice_logprobs(choice["logprobs"])
    return read


def read_reply_message(written: Json) -> ChatMessage:
    fields = {name: value for name, value in written.items() if value and name not in _REPLY_ONLY}
    content = fields.get("content")
    if len(fields) == 1 and type(content) is str and not content.isspace():
        return plain_message("assistant", (Text(content),))
    if "tool_calls" in fields and (usual := read_common({"role": "assistant", "content": None, **fields})):
        return usual
    if audio := mapping(fields.pop("audio", None)):
        content = content or audio.get("transcript")
        if audio.get("id"):
            fields["audio"] = {"id": audio["id"]}  # the form in which it goes back
    [message] = read_message({**fields, "role": "assistant", "content": content})
    parts = [part for part in message.parts if type(part) is not Text or part.text]
    has_blocks = any(type(part) is Reasoning and part.native and "type" in part.native.fields for part in parts)
    return build_message("assistant", parts, native=message.native, shape="list" if has_blocks else None)


def _usage(usage: object) -> Usage:
    prompt, total = count(usage, "prompt_tokens"), count(usage, "total_tokens")
    cached = count(usage, "prompt_tokens_details", "cached_tokens")
    return Usage(
        prompt,
        max(count(usage, "completion_tokens"), total - prompt if prompt else 0),  # some leave reasoning out of it
        cached
        or count(usage, "prompt_cache_hit_tokens")
        or count(usage, "num_cached_tokens")
        or count(usage, "cached_tokens"),
        count(usage, "prompt_tokens_details", "cache_write_tokens"),
        count(usage, "completion_tokens_details", "reasoning_tokens"),
    )


def read_citations(body: Json, message: Json, text: str) -> tuple[Citation, ...]:
    """A gateway may give the same sources in several forms, so the most exact one holds."""
    from ...values.forms.citations import read_annotations

    annotated = tuple(read_annotations(message.get("annotations"), text))
    return annotated or _beside_choices(body) or _of_executed_tools(message)


def _beside_choices(body: Json) -> tuple[Citation, ...]:
    """Perplexity's. The text's [1] is the first of them."""
    titles = {str(result["url"]): result.get("title") for result in listed(body, "search_results") if result.get("url")}
    written = body.get("citations")
    urls = [url for url in written if isinstance(url, str)] if isinstance(written, list) else []
    return tuple(citation(url, titles.get(url)) for url in urls or titles)


def _of_executed_tools(message: Json) -> tuple[Citation, ...]:
    """Groq names the pages that the model read, and not which of them it used."""
    searches = [inner(tool, "search_results") for tool in listed(message, "executed_tools")]
    results = [result for search in searches for result in listed(search, "results")]
    return tuple(dict.fromkeys(citation(result.get("url"), result.get("title")) for result in results))


def read_choice_logprobs(fields: Any) -> list[Logprob]:
    if entries := listed(fields, "content") + listed(fields, "refusal"):
        return read_entries(entries)
    return _read_parallel_lists(fields) if isinstance(fields, dict) else []


def _read_parallel_lists(fields: Json) -> list[Logprob]:
    """Together's form."""
    tokens, values, tops = (_list(fields.get(name)) for name in ("tokens", "token_logprobs", "top_logprobs"))
    alternatives = [top.items() if isinstance(top, dict) else () for top in tops]
    return read_logprobs(zip(zip(tokens, values, strict=False), chain(alternatives, repeat(())), strict=False))


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
