"""What an adapter is given, and what it must know."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from ..catalog.profiles import ModelProfile
from ..catalog.providers import Provider
from ..catalog.rule_set import RuleSet
from ..catalog.rules import SAMPLING, Rule
from ..schema.dialect import Dialect
from ..tools.definition import Tool
from ..tools.inputs import ToolChoice, VendorTool
from ..values.json import Json
from ..values.media import File, Image, Media
from ..values.messages import SYSTEM_ROLES, ChatMessage
from ..values.parts import Opaque, Part
from ..values.replies import ChatResponse
from .streaming import Decoder, EventParser, RawEvent, Sink

if TYPE_CHECKING:
    from ..tools.web_search import WebSearch
    from .batches import BatchFormat
    from .embeddings import EmbeddingFormat
    from .uploads import UploadFormat

COMMON_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
PDF = "application/pdf"
SETTINGS = ("max_tokens", *SAMPLING)


class OutputFormat:
    """JSON output: any JSON if `schema` is None."""

    def __init__(
        self, schema: Json | None = None, name: str = "output", strict: bool = False, description: str | None = None
    ) -> None:
        self.schema = schema
        self.name = name
        self.strict = strict
        self.description = description


class Request:
    """A call that the target accepts: repaired, and within the model's limits. The adapter only writes it out."""

    citations = False  # of all its documents

    def __init__(self, provider: Provider, model: str, profile: ModelProfile, stream: bool, rules: RuleSet) -> None:
        self.provider = provider
        self.model = model
        self.profile = profile
        self.stream = stream
        self.rules = rules
        self.messages: list[ChatMessage] = []
        self.settings: Json = {}  # those of SETTINGS that are to be sent, under our names
        self.tools: list[Tool | VendorTool] = []
        self.tool_choice: ToolChoice | None = None
        self.parallel_tool_calls: bool | None = None
        self.reasoning: str | None = None
        self.output: OutputFormat | None = None
        self.cache = False
        self.logprobs: int | None = None  # how many alternatives for each token

    @property
    def reasons(self) -> bool:
        return bool(self.profile.reasons_by_default) if self.reasoning is None else self.reasoning != "none"


class Framer(Protocol):
    """A parser that splits one stream into events, each a name and JSON data. The name `error` reports a failure."""

    def feed(self, chunk: bytes) -> Iterable[RawEvent]:
        """The events that this chunk completes. Taking them may raise an LlmError."""

    def finish(self) -> Iterable[RawEvent]:
        """What was left when the body ended."""

    def recognises(self, opening: bytes) -> bool:
        """Whether a body that begins so is such a stream, however soon it was cut."""


class Adapter(ABC):
    """One wire format. A subclass needs `protocol`, `url`, `render` and `parse`; the rest has lenient defaults."""

    protocol: str = "custom"

    # What the wire has
    setting_fields: ClassVar[Mapping[str, str]] = {name: name for name in SETTINGS}
    requires_max_tokens = False
    min_max_tokens = 1
    has_json_mode = False
    has_logprobs = False
    has_citations = False  # of the request's documents
    has_typed_tool_choice = False  # such as allowed_tools, or a built-in tool
    has_choice_none = True
    has_blocks_in_results = True
    has_blocks_in_errors = True  # in a result that is marked as an error
    dialect: Dialect | None = None  # None: no schema output and no strict tools
    framer: Callable[[], Framer] = EventParser  # a host may set another on its own instance
    list_field: str | None = None  # if a reply may be a bare JSON array: the field under which `parse` gets it
    streams_json_lines = False  # so a stream begins as a plain reply does
    sets_window = False  # a request can choose the context window: see `with_window`
    asked_window: int | None = None  # the one that its requests choose
    ignores_unseen_images = False  # a model without vision answers all the same: see `vision_query`
    names_events = False  # an event's `type` is its name
    hides_cutoff = False  # some of its servers report a reply that hit the limit as complete
    has_model_in_url = False  # under the URL of the list of models, so a 404 where that list answers blames the model

    # What it refuses
    rules: tuple[Rule, ...] = ()  # for every provider and model
    default_profile = ModelProfile()  # for what a model's profile does not say
    profile_changes: ModelProfile | None = None  # what it takes away from its model's profile, or adds
    call_ids: re.Pattern[str] = re.compile(r"(?s).+")
    tool_names: re.Pattern[str] = re.compile(r"(?s).+")
    argument_names: re.Pattern[str] | None = None
    refused_at_schema_root: Collection[str] = ()
    files_need_text = False  # in the same message
    needs_called_tools = False  # a history with calls is refused in a request without tools
    filler = "OK."  # the text of a turn or a block that is only there for these rules
    trims_prefill = False
    pauses = False  # a turn that ends in a server tool's block goes back as it is, to be resumed

    @abstractmethod
    def url(self, base_url: str, model: str, stream: bool) -> str:
        """Where to POST. `base_url` has no trailing slash and no query."""

    @abstractmethod
    def render(self, request: Request) -> Json:
        """The body of a request."""

    @abstractmethod
    def parse(self, body: Json) -> ChatResponse[Any]:
        """The reply in a body. A KeyError, TypeError or the like is reported as a ProtocolError."""

    def decoder(self, sink: Sink) -> Decoder | None:
        """A decoder for one stream. With None, `stream()` makes a plain request and delivers the reply whole."""
        return None

    @property
    def has_decoder(self) -> bool:
        return type(self).decoder is not Adapter.decoder

    def headers(self) -> dict[str, str]:
        return {}

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def under_headers(self, headers: Mapping[str, str]) -> Adapter:
        """The adapter to use when these headers are sent, which may choose a version of the protocol."""
        return self

    def for_model(self, model: str, base_model: str) -> Adapter:
        """The adapter for one model, where the wire differs by family. `base_model` is the one behind an ARN."""
        return self

    def with_window(self, tokens: int) -> Adapter:
        """The adapter that asks for the context window that the caller gave. Needed with `sets_window`."""
        raise NotImplementedError

    def vision_query(self, base_url: str, model: str) -> VisionQuery:
        """How to ask whether the model can see. Needed with `ignores_unseen_images`."""
        raise NotImplementedError

    def models_url(self, base_url: str) -> str:
        return f"{base_url}/models"

    def parse_models(self, body: Json) -> tuple[list[str], dict[str, str] | None]:
        """One page of model ids, and the query that asks for the next."""
        ids = [model["id"] for model in body["data"] or ()]
        return ids, {"after": ids[-1]} if body.get("has_more") else None

    def embedding_format(self) -> type[EmbeddingFormat] | None:
        """The class that writes and reads this wire's requests for embeddings, if it has them."""
        return None

    def batch_format(self) -> type[BatchFormat] | None:
        """The same for batches."""
        return None

    def upload_format(self) -> type[UploadFormat] | None:
        """The same for uploaded files."""
        return None

    def count_request(self) -> CountRequestBuilder | None:
        """The function that turns a chat's body into a request for its token count, if the wire has one."""
        return None

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        """How to turn on the provider's own web search, if it has one."""
        return None

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        """Whether a message of this role can hold the image or file."""
        return True

    def as_provider_part(self, media: Image | File, provider: Provider, rules: RuleSet) -> Image | File:
        """The image or file as the kind of part that this provider has for it."""
        return media

    def takes_block(self, part: Opaque, rules: RuleSet) -> bool:
        """Whether this provider knows a block of its own wire."""
        return True

    def resumes(self, fields: Mapping[str, Any]) -> bool:
        """Whether these fields of a body go on with a conversation that the server holds."""
        return False

    def convert_block(self, part: Opaque) -> Opaque | None:
        """Another wire's block in this one's format, if there is such a thing."""
        return None

    def convert_fields(self, fields: Json) -> Json:
        """Those of a part's Anthropic fields that this wire has a form for."""
        return {}

    def replayable(self, message: ChatMessage) -> Sequence[Part]:
        """The parts, all this wire's own by now, less any that it would refuse to take back."""
        return message.parts

    def reasoning_obstacle(self, request: Request) -> str | None:
        """Why reasoning cannot be on for this request, if it cannot."""
        return None

    def stale_thinking_remedy(self, body: Json) -> tuple[Json, dict[str, str]] | None:
        """The fields and header values to add, so that the server drops reasoning that is bound to a changed prefix."""
        return None

    def without_error_mark(self, body: Json) -> Json:
        """The body of a reply that failed, less the mark that makes `parse` raise."""
        return body

    def continuation(self, body: Json) -> Json | None:
        """If the reply is one segment of several: the fields that ask for the next."""
        return None

    def join_segments(self, bodies: Sequence[Json]) -> Json:
        return bodies[-1]


class SearchForm(NamedTuple):
    """A wire's form of web search: one of the request's tools, or else fields of its body."""

    takes: Collection[str] = ()  # the limits of WebSearch that it holds
    tool: Json | None = None
    fields: Json | None = None
    obeys_choice: bool = False  # `tool_choice` can forbid and require it
    forcing_choice: Json | None = None  # where that is not the choice that names a function
    reserved_name: str | None = None  # no function beside it may be called so


class VisionQuery(NamedTuple):
    """A request for whether a model has vision. `read` gives None for an answer that does not say."""

    url: str
    body: Json
    read: Callable[[Json], bool | None]


class CountRequest(NamedTuple):
    """A request for a token count, and the field of the answer that holds it."""

    url: str
    body: Json
    answer_field: str


CountRequestBuilder = Callable[[str, str, Json], CountRequest]  # of the base URL, the model and a chat's body


def named_settings(adapter: Adapter, request: Request) -> Json:
    return {adapter.setting_fields[name]: value for name, value in request.settings.items()}


def split_system(messages: list[ChatMessage]) -> tuple[list[ChatMessage], list[ChatMessage]]:
    """The leading system messages, and the rest."""
    count = 0
    while count < len(messages) and messages[count].role in SYSTEM_ROLES:
        count += 1
    return messages[:count], messages[count:]


def is_image_or_pdf(media: Media) -> bool:
    """Whether it is what both OpenAI and Anthropic read. Behind a URL, a type that is not stated is taken on trust."""
    if media.url and not media.url.lower().startswith(("http://", "https://")):
        return False
    return media.media_type in (None, *(COMMON_IMAGES if isinstance(media, Image) else (PDF,)))


def versioned(base_url: str, version: str) -> str:
    """The base URL ending in a version, its own if it has one."""
    return base_url if re.search(r"/v\d+(alpha|beta)?\d*$", base_url) else f"{base_url}/{version}"


def only(body: Json, fields: Collection[str]) -> Json:
    """The body with only these fields. A count of tokens refuses those that have no bearing on the input."""
    return {name: value for name, value in body.items() if name in fields}
