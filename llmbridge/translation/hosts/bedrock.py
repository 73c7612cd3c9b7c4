"""Amazon Bedrock: its two hosts, and its address, which is chosen as botocore chooses it."""

from __future__ import annotations

import base64
import copy
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import httpx

from ...adapters.aws_frames import ChunkParser
from ...adapters.base import Adapter, Counter, CountRequest
from ...adapters.bedrock_converse import model_url, wrapped_count_request
from ...catalog.location import CloudLocation, first_value
from ...catalog.providers import Provider
from ...values.base import CONVERSE
from ...values.errors import ConfigurationError, UnsupportedError
from ...values.json import Json, encode, merged
from ..urls import parse_url
from . import bedrock_options
from .base import Account, Action, Headers, Host, Listing, hosted_body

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
            body = bedrock_options.guardrail_in(headers) | body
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
        fitted.decoder = bedrock_options.GuardedDecoder
        fitted.parse = partial(bedrock_options.parse_guarded, adapter)
        return cast(Adapter, fitted)

    def adopt_options(self, body: Json, by_name: Mapping[str, Mapping[str, Any]]) -> tuple[Json, list[str]]:
        given = by_name.get(CONVERSE, {})
        shared = {name: value for name, value in given.items() if name in bedrock_options.FIELDS}
        body = body | merged(shared, {name: body[name] for name in bedrock_options.FIELDS & body.keys()})
        lost = [*(name for name in given if name not in shared), *bedrock_options.without_header(body)]
        return body, [f"{CONVERSE}.{path}" for path in lost]

    def url(self, adapter: Adapter, model: str, action: Action) -> str:
        return model_url(self.base_url(), model, _INVOKE_METHODS[action], safe=":")

    def wrap(self, body: Json, headers: Headers, action: Action) -> tuple[Json, Headers]:
        body = hosted_body(body, headers, "bedrock-2023-05-31")
        body.pop("stream", None)
        if not bedrock_options.FIELDS.isdisjoint(body):
            headers = headers | bedrock_options.as_headers(body)
            body = {name: value for name, value in body.items() if name not in bedrock_options.FIELDS}
        if written := headers.get("anthropic-beta"):
            betas = (*body.get("anthropic_beta", ()), *map(str.strip, written.split(",")))
            body["anthropic_beta"] = list(dict.fromkeys(filter(None, betas)))
            headers = headers | {"anthropic-beta": None}
        return body, headers

    def count_request(self, counter: Counter, model: str, body: Json) -> CountRequest:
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
