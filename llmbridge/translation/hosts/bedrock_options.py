"""Bedrock's own options, such as a guardrail: Converse takes them in the body, and Invoke in headers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...adapters.anthropic.stream import AnthropicDecoder
from ...adapters.base import Adapter
from ...values.errors import InvalidRequestError, malformed
from ...values.headers import clean_headers
from ...values.json import Json, without
from ...values.replies import ChatResponse
from .base import Headers

_GUARDRAIL = "guardrailConfig"
_METADATA = "requestMetadata"
_TRACE = "x-amzn-bedrock-trace"
# Each header of Invoke, with Converse's field and the key inside it. From botocore 1.45.8's model of the service.
_HEADERS = {
    "x-amzn-bedrock-guardrailidentifier": (_GUARDRAIL, "guardrailIdentifier"),
    "x-amzn-bedrock-guardrailversion": (_GUARDRAIL, "guardrailVersion"),
    _TRACE: (_GUARDRAIL, "trace"),
    "x-amzn-bedrock-service-tier": ("serviceTier", "type"),
    "x-amzn-bedrock-performanceconfig-latency": ("performanceConfig", "latency"),
    "x-amzn-bedrock-projectidentifier": ("projectIdentifier", ""),
    "x-amzn-bedrock-request-metadata": (_METADATA, ""),
}
FIELDS = frozenset(field for field, _ in _HEADERS.values())
_ACTION, _FINDINGS = "amazon-bedrock-guardrailAction", "amazon-bedrock-trace"


def without_header(fields: Json) -> list[str]:
    """The paths of the keys inside these options that Invoke has no header for."""
    nested = {field: fields[field] for field, key in _HEADERS.values() if key and fields.get(field) is not None}
    for field, given in nested.items():
        if not isinstance(given, Mapping):
            raise malformed(f"{field} in provider_options", "a dict", given)
    if (guardrail := nested.get(_GUARDRAIL)) and not guardrail.get("guardrailIdentifier"):
        raise InvalidRequestError(f"{_GUARDRAIL} needs a guardrailIdentifier, or no guardrail would apply")
    return [f"{field}.{key}" for field in nested for key in nested[field] if (field, key) not in _HEADERS.values()]


def as_headers(body: Json) -> Headers:
    headers = {}
    for name, (field, key) in _HEADERS.items():
        value = (body.get(field) or {}).get(key) if key else body.get(field)
        if value is not None:
            written = json.dumps(value, default=str) if field == _METADATA else str(value)
            headers[name] = written.upper() if name == _TRACE else written
    return clean_headers(headers)


def guardrail_in(headers: Headers) -> Json:
    """Converse's field for a guardrail that was written as Invoke's headers, which Converse would ignore."""
    given = {key: headers.get(name) for name, (field, key) in _HEADERS.items() if field == _GUARDRAIL}
    return {_GUARDRAIL: without(given | {"trace": given["trace"] and given["trace"].lower()})}


def parse_guarded(adapter: Adapter, body: Json) -> ChatResponse[Any]:
    """Invoke marks a guardrail's block beside Claude's own fields, and leaves the stop reason as it was."""
    reply = adapter.parse(body)
    if body.get(_ACTION) == "INTERVENED":
        findings = json.dumps(body.get(_FINDINGS))
        if '"BLOCKED"' in findings or '"ANONYMIZED"' not in findings:  # only a trace tells masking from a block
            choice = reply.choices[0]
            choice.stop_reason, choice.raw_stop_reason = "content_filter", "guardrail_intervened"
    return reply


class GuardedDecoder(AnthropicDecoder):
    """Anthropic's decoder, which also keeps a guardrail's verdict. That may be on any event."""

    _verdicts: tuple[Json, ...] = ()

    def feed(self, event: Json) -> None:
        if event.get(_ACTION) == "INTERVENED" or _FINDINGS in event:
            self._verdicts += (event,)
        AnthropicDecoder.feed(self, event)

    def body(self) -> Json:
        body = super().body()
        marked = (body, *self._verdicts)
        if any(each.get(_ACTION) == "INTERVENED" for each in marked):
            body[_ACTION] = "INTERVENED"
        if findings := [each[_FINDINGS] for each in marked if _FINDINGS in each]:
            body[_FINDINGS] = findings[0] if len(findings) == 1 else findings
        return body
