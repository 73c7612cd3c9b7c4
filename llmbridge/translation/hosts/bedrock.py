"""Amazon Bedrock: its two hosts, its own options, and its address, which is chosen as botocore chooses it."""

from __future__ import annotations

import base64
import copy
import json
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import httpx

from ...adapters.anthropic.stream import AnthropicDecoder
from ...adapters.aws_frames import ChunkParser
from ...adapters.base import Adapter, CountRequest, CountRequestBuilder
from ...adapters.bedrock_converse import model_url, wrapped_count_request
from ...catalog.location import CloudLocation, first_value
from ...catalog.providers import Provider
from ...values.base import CONVERSE
from ...values.errors import ConfigurationError, InvalidRequestError, UnsupportedError, malformed
from ...values.headers import clean_headers, comma_items
from ...values.json import Json, encode, merged, without
from ...values.replies import ChatResponse
from ..urls import parse_url
from . import Account, Action, Headers, Host, Listing, hosted_body

if TYPE_CHECKING:
    from ...adapters.embeddings import EmbeddingFormat

_INVOKE_METHODS = {"chat": "invoke", "stream": "invoke-with-response-stream"}
_LISTS = {
    "foundation-models": ("modelSummaries", "modelId"),
    "inference-profiles": ("inferenceProfileSummaries", "inferenceProfileId"),
}
_ANY_SERVICE = "AWS_ENDPOINT_URL"
_IGNORES_URLS = "ignore_configured_endpoint_urls"
# By the start of a region's name: the partition's domain, and its domain for IPv4 and IPv6 together.
# From botocore 1.45.8's partitions.json.
_PARTITIONS = {
    "cn-": ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc-": ("amazonaws.eu", "api.amazonwebservices.eu"),
    "us-iso-": ("c2s.ic.gov", "api.aws.ic.gov"),
    "us-isob-": ("sc2s.sgov.gov", "api.aws.scloud"),
    "us-isof-": ("csp.hci.ic.gov", "api.aws.hci.ic.gov"),
    "eu-isoe-": ("cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    "": ("amazonaws.com", "api.aws"),
}

# Bedrock's own options, such as a guardrail: Converse takes them in the body, and Invoke in headers.
_GUARDRAIL = "guardrailConfig"
_METADATA = "requestMetadata"
_TRACE = "x-amzn-bedrock-trace"
# Each header of Invoke, with Converse's field and the key inside it. From botocore 1.45.8's model of the service.
_OPTION_HEADERS = {
    "x-amzn-bedrock-guardrailidentifier": (_GUARDRAIL, "guardrailIdentifier"),
    "x-amzn-bedrock-guardrailversion": (_GUARDRAIL, "guardrailVersion"),
    _TRACE: (_GUARDRAIL, "trace"),
    "x-amzn-bedrock-service-tier": ("serviceTier", "type"),
    "x-amzn-bedrock-performanceconfig-latency": ("performanceConfig", "latency"),
    "x-amzn-bedrock-projectidentifier": ("projectIdentifier", ""),
    "x-amzn-bedrock-request-metadata": (_METADATA, ""),
}
_OPTIONS = frozenset(field for field, _ in _OPTION_HEADERS.values())
_ACTION, _FINDINGS = "amazon-bedrock-guardrailAction", "amazon-bedrock-trace"


class BedrockHost(Host):
    """Bedrock as the host of Converse, whose adapter knows its own paths."""

    def __init__(self, provider: Provider, base_url: str | None, account: Account) -> None:
        super().__init__(provider, base_url, account)
        self._account = account
        # AWS's own variables each serve one service, and its configuration can turn them off.
        self._given_url = None if (account.url_variable or "").startswith(_ANY_SERVICE) else base_url
        self.location.needs_lookup = not self._given_url
        self.location.has_address = bool(base_url)

    @classmethod
    def address_variables(cls, provider: Provider) -> tuple[str, ...]:
        variables = (*provider.base_url_variables, _ANY_SERVICE)
        if _is_on(_IGNORES_URLS):
            return tuple(name for name in variables if not name.startswith(_ANY_SERVICE))
        return variables

    @classmethod
    def owns(cls, provider: Provider, url: httpx.URL) -> bool:
        return url.scheme == "https" and _is_bedrock(url.host)

    def for_model(self, model: str) -> Host:
        arn = re.match(r"arn:[^:]+:[^:]+:([^:]+):", model)
        if not arn:
            return self
        if self._account.region and self.location.region != arn[1]:
            raise ConfigurationError(
                f"the model's ARN is in {arn[1]}, but region= is {self.location.region}",
                hint="Leave region= out, or name a model in that region.",
            )
        return type(self)(self.provider, self._base_url, self._account._replace(region=arn[1]))

    def base_url(self) -> str:
        if self._base_url and not _is_on(_IGNORES_URLS, self.location):
            return self._base_url
        return self._service_url("bedrock-runtime")

    def _service_url(self, service: str) -> str:
        if self._given_url:
            return self._given_url
        if written := _configured_url(service, self.location):
            url = parse_url(written, f"the AWS endpoint for {service}")
            return str(url.copy_with(userinfo=b"", query=None)).rstrip("/")
        return _regional_url(service, self.location)

    def wrap(self, body: Json, headers: Headers, action: Action) -> tuple[Json, Headers]:
        if headers.get("x-amzn-bedrock-guardrailidentifier"):
            body = _guardrail_in(headers) | body
        return body, headers

    def embedding_format(self, adapter: Adapter, model: str) -> type[EmbeddingFormat]:
        from ...adapters.bedrock_converse.embeddings import FORMATS
        from ...catalog.embeddings import cloud_form

        if (form := cloud_form(self.provider, model)) is None:
            raise UnsupportedError(
                f"{model} is not one of Bedrock's models for embeddings that llmbridge knows: Titan, Cohere and Nova",
                provider=self.provider.name,
                hint="Pass embed(..., model=...). If an ARN hides the model, name it with Client(base_model=...).",
            )
        return FORMATS[form.name]

    def listings(self, adapter: Adapter) -> list[Listing]:
        root = self._service_url("bedrock")
        return [Listing(f"{root}/{path}", partial(_parse_list, *fields)) for path, fields in _LISTS.items()]

    def priced_as(self, asked: str | None, answered: str | None) -> str | None:
        """A reply does not name the inference profile, and a global one costs less than a regional one."""
        is_opaque = asked is None or "." not in asked.rpartition("/")[2]
        return (answered or asked) if is_opaque else asked


class InvokeHost(BedrockHost):
    """Bedrock as the host of Anthropic Messages."""

    def adjust_adapter(self, adapter: Adapter) -> Adapter:
        fitted: Any = copy.copy(adapter)
        fitted.framer = ChunkParser
        fitted.decoder = _GuardedDecoder
        fitted.parse = partial(_parse_guarded, adapter)
        return cast(Adapter, fitted)

    def adopt_options(self, body: Json, by_name: Mapping[str, Mapping[str, Any]]) -> tuple[Json, list[str]]:
        given = by_name.get(CONVERSE, {})
        shared = {name: value for name, value in given.items() if name in _OPTIONS}
        body = body | merged(shared, {name: body[name] for name in _OPTIONS & body.keys()})
        lost = [*(name for name in given if name not in shared), *_keys_without_header(body)]
        return body, [f"{CONVERSE}.{path}" for path in lost]

    def url(self, adapter: Adapter, model: str, action: Action) -> str:
        return model_url(self.base_url(), model, _INVOKE_METHODS[action], safe=":")

    def wrap(self, body: Json, headers: Headers, action: Action) -> tuple[Json, Headers]:
        body = hosted_body(body, headers, "bedrock-2023-05-31")
        body.pop("stream", None)
        if not _OPTIONS.isdisjoint(body):
            headers = headers | _as_headers(body)
            body = {name: value for name, value in body.items() if name not in _OPTIONS}
        if written := headers.get("anthropic-beta"):
            body["anthropic_beta"] = comma_items(*map(str, body.get("anthropic_beta", ())), written)
            headers = headers | {"anthropic-beta": None}
        return body, headers

    def count_request(self, counter: CountRequestBuilder, model: str, body: Json) -> CountRequest:
        return wrapped_count_request(
            self.base_url(), model, {"invokeModel": {"body": base64.b64encode(encode(body)).decode()}}
        )


def _parse_list(list_field: str, id_field: str, body: Json) -> tuple[list[str], dict[str, str] | None]:
    # An application's own profile can be called only by its ARN.
    ids = [
        entry["inferenceProfileArn"] if entry.get("type") == "APPLICATION" else entry[id_field]
        for entry in body.get(list_field) or ()
    ]
    return ids, {"nextToken": body["nextToken"]} if body.get("nextToken") else None


def _is_on(setting: str, location: CloudLocation | None = None) -> bool:
    """A switch of the AWS configuration. Where botocore has read it, that covers the variable too."""
    if location and setting in location.profile:
        return bool(location.profile[setting])
    return (first_value([f"AWS_{setting.upper()}"]) or "").lower() == "true"


def _configured_url(service: str, location: CloudLocation) -> str | None:
    """The address that the variables or the profile give the service."""
    if _is_on(_IGNORES_URLS, location):
        return None
    name, profile = service.replace("-", "_"), location.profile
    in_variables = first_value([f"{_ANY_SERVICE}_{name.upper()}", _ANY_SERVICE])
    return in_variables or profile.get(f"{name}.endpoint_url") or profile.get("endpoint_url")


def _regional_url(service: str, location: CloudLocation) -> str:
    region = location.require_region()
    domains = next(domains for start, domains in _PARTITIONS.items() if region.startswith(start))
    name = f"{service}-fips" if _is_on("use_fips_endpoint", location) else service
    return f"https://{name}.{region}.{domains[_is_on('use_dualstack_endpoint', location)]}"


def _is_bedrock(hostname: str) -> bool:
    """Whether it is one of Bedrock's public or VPC endpoints. Most other hosts in AWS's domains are its customers'."""
    domains = "|".join(re.escape(domain) for pair in _PARTITIONS.values() for domain in pair)
    return bool(re.fullmatch(rf"(vpce-[\w-]+\.)?bedrock[a-z-]*\.[a-z]+(-[a-z]+)+-\d+\.(vpce\.)?({domains})", hostname))


def _keys_without_header(fields: Json) -> list[str]:
    """The paths of the keys inside these options that Invoke has no header for."""
    nested = {field: fields[field] for field, key in _OPTION_HEADERS.values() if key and fields.get(field) is not None}
    for field, given in nested.items():
        if not isinstance(given, Mapping):
            raise malformed(f"{field} in provider_options", "a dict", given)
    if (guardrail := nested.get(_GUARDRAIL)) and not guardrail.get("guardrailIdentifier"):
        raise InvalidRequestError(f"{_GUARDRAIL} needs a guardrailIdentifier, or no guardrail would apply")
    return [
        f"{field}.{key}" for field in nested for key in nested[field] if (field, key) not in _OPTION_HEADERS.values()
    ]


def _as_headers(body: Json) -> Headers:
    headers = {}
    for name, (field, key) in _OPTION_HEADERS.items():
        value = (body.get(field) or {}).get(key) if key else body.get(field)
        if value is not None:
            written = json.dumps(value, default=str) if field == _METADATA else str(value)
            headers[name] = written.upper() if name == _TRACE else written
    return clean_headers(headers)


def _guardrail_in(headers: Headers) -> Json:
    """Converse's field for a guardrail that was written as Invoke's headers, which Converse would ignore."""
    given = {key: headers.get(name) for name, (field, key) in _OPTION_HEADERS.items() if field == _GUARDRAIL}
    return {_GUARDRAIL: without(given | {"trace": given["trace"] and given["trace"].lower()})}


def _parse_guarded(adapter: Adapter, body: Json) -> ChatResponse[Any]:
    """Invoke marks a guardrail's block beside Claude's own fields, and leaves the stop reason as it was."""
    reply = adapter.parse(body)
    if body.get(_ACTION) == "INTERVENED":
        findings = json.dumps(body.get(_FINDINGS))
        if '"BLOCKED"' in findings or '"ANONYMIZED"' not in findings:  # only a trace tells masking from a block
            choice = reply.choices[0]
            choice.stop_reason, choice.raw_stop_reason = "content_filter", "guardrail_intervened"
    return reply


class _GuardedDecoder(AnthropicDecoder):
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
