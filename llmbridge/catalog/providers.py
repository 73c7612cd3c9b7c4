"""What an endpoint is: its address, its key, and its dialect of a protocol."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ..values.base import CHAT, GEMINI, RESPONSES
from ..values.errors import ConfigurationError
from .models import model_profile
from .profiles import ModelProfile
from .record import FrozenRecord
from .rules import Rule, as_rules

if TYPE_CHECKING:
    from ..adapters.base import Adapter

T = TypeVar("T")
_GEMINI_FILE = r"(?i)https?://generativelanguage\.googleapis\.com/(?:[^/]+/)*files/"
_LIMIT_PAIRS = {"embedding_limits": "texts and tokens in a request", "max_batch": "requests and bytes in a batch"}


class Provider(FrozenRecord):
    """An endpoint. `protocol` is the name of a built-in wire, or an instance of an Adapter subclass."""

    _positional = ("name", "protocol", "base_url", "api_key_env")

    name: str
    """What replies, errors and `provider_options` call it."""
    protocol: str | Adapter = CHAT
    """Its wire."""
    base_url: str | None = None
    """Its address, as the vendor's SDK takes it."""
    api_key_env: str | tuple[str, ...] | None = None
    """The variable that holds the key, or several in order of preference. Without one, no key is needed."""
    default_model: str | None = None
    """The model for a client that names none."""
    key_optional: bool = False
    """Works without a key, though it has a variable for one."""
    key_header: str | tuple[str, ...] | None = None
    """The header that carries the key, or several, where it is not the protocol's."""
    key_as_bearer: bool = False
    """The key is sent as a bearer token, whatever the protocol."""
    bearer_env: str | None = None
    """A variable whose value is sent as a bearer token if there is no key."""
    base_url_env: str | tuple[str, ...] | None = None
    """A variable that overrides `base_url`, or several in order of preference."""
    bare_host_port: int | None = None
    """Its address may be a host with no scheme, and then has this port unless it names one."""
    domains: Collection[str] = ()
    """Its domains beside that of `base_url`. A key from the environment goes to these too."""
    base_path: str = ""
    """Added to a base URL that has no path."""
    header_env: Mapping[str, str] | None = None
    """Headers, each with the variable that holds its value."""
    other_protocols: Collection[str] = ()
    """Wires that a model's profile may choose instead of `protocol`."""
    vendor: str | None = None
    """Providers of one vendor read each other's signatures. Default: the name."""
    routes_by_prefix: bool = False
    """Model ids are `vendor/model`, and each vendor signs for itself."""
    price_list: str | None = None
    """The provider's id in genai-prices. Default: the vendor."""
    otel_name: str | None = None
    """Its `gen_ai.provider.name` in traces. Default: the vendor."""
    profile: ModelProfile | None = None
    """Rules for every model that is served here."""
    model_profiles: Mapping[str, ModelProfile] | None = None
    """More rules, for model ids that contain the key. Where several keys match, the later one wins."""
    rules: Sequence[Rule] = ()
    """[Rules](#rules) for every request, which add to those that the other fields stand for."""
    efforts: Collection[str] | None = None
    """The reasoning levels that it knows; a model's own are narrowed to these."""
    embedding_model: str | None = None
    """The model for `embed`, where neither the call nor the client names one."""
    embedding_limits: tuple[int, int] | None = (2048, 300_000)
    """The most texts and tokens in one request for embeddings. None if it has no embeddings."""
    max_batch: tuple[int, int] | None = None
    """The most requests and bytes in one batch. Without it, it has no batches."""
    upload_purpose: str = "user_data"
    """The `purpose` of a file that is uploaded for a model to read, on OpenAI's wires."""
    search_blocks_domains: bool = False
    """Its web search takes `blocked_domains`, on Gemini's wire."""
    source: str | None = None
    """Where its rules for requests come from."""

    # Clouds
    cloud: Literal["aws", "google", "azure"] | None = None
    """Whose objects it takes as `credentials`."""
    host: Literal["bedrock", "bedrock-invoke", "vertex", "vertex-raw", "foundry"] | None = None
    """The cloud service whose URLs and envelope take the place of the wire's own."""
    region_env: tuple[str, ...] = ()
    """The variables that hold the region, in order of preference. Without any, it takes no `region`."""
    project_env: tuple[str, ...] = ()
    """The same for `project`."""
    wire_fields: Mapping[str, Mapping[str, Any]] | None = None
    """For each of `other_protocols`, the fields of this row that differ on that wire."""
    signers: Mapping[str, str] | None = None
    """For model ids that contain the key: the vendor whose signed reasoning they read and write."""
    fetches_files: bool = True
    """Stores uploaded files, and on Anthropic's wire takes an attachment as a URL or a file id."""

    # Dialects of Chat
    developer_role: bool = False
    """Has the `developer` role; without it, such messages go as `system`."""
    one_system_message: bool = False
    """Takes a single system message, at the start."""
    file_parts: bool = True
    """Takes PDFs."""
    document_urls: bool = False
    """Takes a PDF as a `document_url` part, and not as a `file` part."""
    image_urls: bool = True
    """Fetches an image from a URL."""
    refused_parts: Collection[str] = ()
    """Types of content part that it lacks, such as `input_audio`."""
    speaker_names: Literal["any", "one_word", "user_only"] = "any"
    """What it takes as a message's `name`."""
    refuses_empty_turns: bool = False
    """Rejects a message that has neither text, media nor calls."""
    stream_options: bool = True
    """Is asked for a stream's usage with `stream_options`."""
    parses_arguments: bool = False
    """Rejects a history in which a call has broken JSON."""
    call_id_length: int | None = None
    """Call ids must be exactly this many letters and digits."""
    strict_turns: bool = False
    """Rejects an empty assistant turn, and a user turn directly after a result."""
    refused_fields: Collection[str] = ()
    """Vendor fields of a message, part or tool that are never sent."""
    accepted_fields: Collection[str] | None = None
    """If set, the only vendor fields of a message, part or tool that are sent."""
    option_fields: Mapping[str, str] | None = None
    """Its own names for our options."""
    assistant_fields: Mapping[str, Any] | None = None
    """Filled in on every assistant message."""
    calling_fields: Mapping[str, Any] | None = None
    """Filled in on an assistant message that has calls, where they are missing or empty."""
    prefill_fields: Mapping[str, Any] | None = None
    """Added to a final assistant turn."""
    reasoning_object: bool = False
    """Takes the level in a `reasoning` object, and not as `reasoning_effort`."""
    reasoning_on_fields: Mapping[str, Any] | None = None
    """Sent in place of a reasoning level."""
    reasoning_off_fields: Mapping[str, Any] | None = None
    """Sent for `reasoning="none"`."""
    logprobs_as_count: bool = False
    """Takes `logprobs` as the number of alternatives, and has no `top_logprobs`."""
    logprobs_in_tool_streams: bool = True
    """Takes `logprobs` in a stream that has tools."""
    cache_fields: Mapping[str, Any] | None = None
    """Sent for `cache=True`, to a model whose caching is opt-in."""

    if not TYPE_CHECKING:

        def __init__(self, *values: Any, **fields: Any) -> None:
            if "rules" in fields:
                fields["rules"] = as_rules(fields["rules"])
            for name, counted in _LIMIT_PAIRS.items():
                if (pair := fields.get(name)) is not None and not _is_pair_of_limits(pair):
                    raise ConfigurationError(f"{name} must be two numbers above 0, the most {counted}; got {pair!r}")
            super().__init__(*values, **fields)

    @property
    def vendor_name(self) -> str:
        return self.vendor or self.name

    @property
    def key_variables(self) -> tuple[str, ...]:
        return as_tuple(self.api_key_env)

    @property
    def base_url_variables(self) -> tuple[str, ...]:
        return as_tuple(self.base_url_env)

    @property
    def key_header_names(self) -> list[str]:
        return [name.lower() for name in as_tuple(self.key_header)]

    def profile_for(self, model: str) -> ModelProfile:
        """The model's own rules, with this endpoint's laid over them."""
        profile = model_profile(model)
        particular = self._matching(self.model_profiles, model)
        for stated in filter(None, (self.profile, *particular)):
            refuses = (*(profile.refuses or ()), *(stated.refuses or ()))
            profile = profile.overridden_by(stated.replace(refuses=refuses or None))
        return profile

    def window_for(self, model: str) -> int | None:
        """The context window that this row itself states for the model, and not the model's family."""
        stated = filter(None, (self.profile, *self._matching(self.model_profiles, model)))
        return next((each.context_window for each in reversed(list(stated)) if each.context_window), None)

    def protocol_for(self, profile: ModelProfile, base_url: str | None) -> str | Adapter:
        """The wire for a model. A base URL that is one wire's own endpoint decides before the model does."""
        if not self.other_protocols:
            return self.protocol
        url, wires = base_url or "", (self.protocol, *self.other_protocols)
        is_deployment = url.rpartition("/")[0].endswith("/openai/deployments")
        if CHAT in wires and (is_deployment or url.endswith("/chat/completions")):
            return CHAT
        if RESPONSES in wires and url.endswith("/responses"):
            return RESPONSES
        return profile.protocol or self.protocol

    def issuer_for(self, model: str) -> str:
        """Whose signatures and opaque blocks this model reads."""
        vendor = self.vendor_name
        return f"{vendor}/{model.partition('/')[0].lstrip('~')}" if self.routes_by_prefix else vendor

    def can_fetch(self, url: str, protocol: str) -> bool:
        """The URI of a file that the Gemini API stores needs that API's key, which not even Vertex has."""
        return not re.match(_GEMINI_FILE, url) or (protocol == GEMINI and self.fetches_files)

    def signer_for(self, model: str) -> str | None:
        """Whose signed reasoning this model reads, where that is not the issuer of its other data."""
        return next(reversed(self._matching(self.signers, model)), None)

    def _matching(self, by_key: Mapping[str, T] | None, model: str) -> list[T]:
        name = model.rpartition("/")[2] if self.host else model  # a cloud's paths and ARNs hold the account's names
        return [value for key, value in (by_key or {}).items() if key in name.lower()]

    def __repr__(self) -> str:
        return f"Provider({self.name!r}, protocol={self.protocol!r})"  # a base URL may hold a secret


def _is_pair_of_limits(pair: object) -> bool:
    match pair:
        case (int(count), int(size) | float(size)):
            return count > 0 and size > 0
    return False


def as_tuple(names: Collection[str] | None) -> tuple[str, ...]:
    """A field that may hold one name, several or none."""
    return (names,) if isinstance(names, str) else tuple(names or ())
