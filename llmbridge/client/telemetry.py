"""OpenTelemetry spans by the GenAI conventions. Only `trace="content"` adds messages, and never an error's text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from ..agent.state import RunNotification, RunState, ToolStarting
from ..catalog.presets import PRESETS
from ..catalog.providers import Provider
from ..runtime.flow import Flow, done
from ..translation.target import Target
from ..values.errors import ConfigurationError, LlmError
from ..values.json import Json, dumps, replace_lone_surrogates, without
from ..values.media import Media
from ..values.messages import ChatMessage
from ..values.parts import Part, Reasoning, Summary, Text, ToolCall, ToolResult
from ..values.replies import ChatResponse, Choice, RunResult
from ..values.run_events import ToolRunEnd
from ..values.usage import Usage
from ..version import __version__
from .operation import Plan

try:
    from opentelemetry import context, trace
except ImportError:
    raise ConfigurationError(
        "trace=True needs the `otel` extra: pip install 'llmbridge[otel]' (or pip install opentelemetry-api)"
    ) from None

T = TypeVar("T")
_FINISH_REASONS = {"tool_calls": "tool_call"}  # the conventions have our other words
_REQUEST_OPTIONS = ("max_tokens", "temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed")


class Trace:
    """Wraps flows in spans. A flow pauses in its caller's context, so a span is passed on and not made current."""

    def __init__(self, has_content: bool) -> None:
        self._has_content = has_content
        self._tracer = trace.get_tracer("llmbridge", __version__)
        self._context: context.Context | None = None
        self._tool_spans: dict[str, trace.Span] = {}

    def call(
        self, flow: Flow[ChatResponse[Any]], plan: Plan, messages: Sequence[ChatMessage]
    ) -> Flow[ChatResponse[Any]]:
        target, options = plan.target, plan.options
        attributes = _about(target) | {f"gen_ai.request.{name}": options.get(name) for name in _REQUEST_OPTIONS}
        attributes["gen_ai.output.type"] = "json" if "response_format" in options else None
        span = self._start("chat", target.model, trace.SpanKind.CLIENT, attributes)
        describe = partial(_of_reply, target)
        if self._records_content(span):
            span.set_attributes(_of_input(messages, options.get("system")))
            return (yield from _spanning(span, flow, lambda reply: describe(reply) | _of_output([reply])))
        return (yield from _spanning(span, flow, describe))

    def operation(self, name: str, flow: Flow[T], target: Target) -> Flow[T]:
        """A call to another endpoint than chat."""
        span = self._start(name, target.model, trace.SpanKind.CLIENT, _about(target))
        return (yield from _spanning(span, flow, _of_any_result))

    def run(self, flow: Flow[RunResult[Any]], plan: Plan, run_state: RunState) -> Flow[RunResult[Any]]:
        """From here on, this trace's spans are children of the run's."""
        span = self._start("invoke_agent", None, trace.SpanKind.INTERNAL, _about(plan.target))
        self._context = trace.set_span_in_context(span)
        run_state.listeners.insert(0, self._follow_tools)
        try:
            if self._records_content(span):
                span.set_attributes(_of_input(run_state.messages, plan.options.get("system")))
                return (yield from _spanning(span, flow, lambda run: _of_run(run) | _of_output(run_state.replies[-1:])))
            return (yield from _spanning(span, flow, _of_run))
        finally:
            for unfinished in self._tool_spans.values():
                unfinished.end()

    def _follow_tools(self, notification: RunNotification) -> Flow[None]:
        if isinstance(notification, ToolStarting):
            call = notification.call
            attributes = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
            span = self._tool_spans[call.id] = self._start(
                "execute_tool", call.name, trace.SpanKind.INTERNAL, attributes
            )
            if self._records_content(span):
                span.set_attribute("gen_ai.tool.call.arguments", replace_lone_surrogates(call.raw_arguments or "{}"))
            notification.context.run(context.attach, trace.set_span_in_context(span))  # for the tool's own spans
        elif isinstance(notification, ToolRunEnd) and notification.call.id in self._tool_spans:
            span = self._tool_spans.pop(notification.call.id)
            if self._records_content(span):
                response = _response(notification.result.result)
                text = replace_lone_surrogates(response) if isinstance(response, str) else dumps(response)
                span.set_attribute("gen_ai.tool.call.result", text)
            _end(span, _of_result(notification.result))
        return done()

    def _records_content(self, span: trace.Span) -> bool:
        return self._has_content and span.is_recording()

    def _start(self, operation: str, subject: str | None, kind: trace.SpanKind, attributes: Json) -> trace.Span:
        attributes = without({"gen_ai.operation.name": operation, **attributes})
        return self._tracer.start_span(f"{operation} {subject or ''}".strip(), self._context, kind, attributes)


def _spanning(span: trace.Span, flow: Flow[T], describe: Callable[[T], Json]) -> Flow[T]:
    attributes: Json = {}
    try:
        result = yield from flow
        attributes = describe(result)
        return result
    except Exception as error:
        attributes = {"error.type": type(error).__name__}
        if isinstance(error, LlmError):
            attributes = {"error.type": error.error_type, **_of_usage(error.usage)}
        raise
    finally:
        _end(span, attributes)


def _end(span: trace.Span, attributes: Json) -> None:
    span.set_attributes(without(attributes))
    if attributes.get("error.type"):
        span.set_status(trace.StatusCode.ERROR)
    span.end()


def _about(target: Target) -> Json:
    return {"gen_ai.provider.name": _otel_name(target.provider), "gen_ai.request.model": target.model}


def _otel_name(provider: Provider) -> str:
    return provider.otel_name or provider.vendor_name


def _of_usage(usage: Usage) -> Json:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens or None,
    }


def _of_reply(asked: Target, reply: ChatResponse[Any]) -> Json:
    name = reply.provider or ""  # a fallback may have answered
    row = asked.provider if name == asked.provider.name else PRESETS.get(name)
    return ({"llmbridge.cached": True} if reply.cached else _of_usage(reply.usage)) | {
        "gen_ai.provider.name": _otel_name(row) if row else name,
        "gen_ai.response.model": reply.model,
        "gen_ai.response.id": reply.id,
        "gen_ai.response.finish_reasons": [choice.stop_reason for choice in reply.choices],
    }


def _of_any_result(result: object) -> Json:
    usage = getattr(result, "usage", None)
    return _of_usage(usage) if usage else {}


def _of_run(result: RunResult[Any]) -> Json:
    paid = sum((reply.usage for reply in result.replies if not reply.cached), Usage())
    return _of_usage(paid) | {"llmbridge.run.status": result.status}


def _of_result(message: ChatMessage) -> Json:
    return {"error.type": "tool_error"} if message.result.is_error else {}


def _of_input(messages: Sequence[ChatMessage], system: str | None) -> Json:
    attributes = {"gen_ai.input.messages": dumps([_message(message) for message in messages])}
    return attributes | ({"gen_ai.system_instructions": dumps([_part(Text(system))])} if system else {})


def _of_output(replies: Sequence[ChatResponse[Any]]) -> Json:
    return {"gen_ai.output.messages": dumps([_choice(choice) for reply in replies for choice in reply.choices])}


def _choice(choice: Choice) -> Json:
    return _message(choice.message) | {"finish_reason": _FINISH_REASONS.get(choice.stop_reason, choice.stop_reason)}


def _message(message: ChatMessage) -> Json:
    return without({"role": message.role, "parts": [_part(part) for part in message.parts], "name": message.name})


def _part(part: Part) -> Json:
    """A file's bytes and a vendor's signed or opaque data are left out, as each step would repeat them."""
    if isinstance(part, Text | Summary):
        return {"type": "text", "content": part.text}
    if isinstance(part, Reasoning):
        return {"type": "reasoning", "content": part.text}
    if isinstance(part, ToolCall):
        arguments = part.raw_arguments if part.error else part.borrow_arguments()
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": arguments}
    if isinstance(part, ToolResult):
        return {"type": "tool_call_response", "id": part.call_id, "response": _response(part)}
    if isinstance(part, Media):
        kind = (part.media_type or type(part).__name__.lower()).partition("/")[0]
        modality = kind if kind in ("image", "audio", "video") else "document"
        source = {"type": "uri", "uri": part.url} if part.url else {"type": "blob", "content": ""}
        return without({**source, "modality": modality, "mime_type": part.media_type})
    return {"type": "opaque"}


def _response(result: ToolResult) -> str | list[Json]:
    return result.content if isinstance(result.content, str) else [_part(part) for part in result.content]
