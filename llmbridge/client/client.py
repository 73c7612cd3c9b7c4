"""`Client`: the signatures and docstrings of the public methods, and the choice of a sync or async driver."""

from __future__ import annotations

import copy
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import TYPE_CHECKING, Any, Literal, overload

import httpx

from ..catalog.profiles import ModelProfile
from ..catalog.providers import Provider
from ..runtime.auth.base import ApiKey
from ..runtime.flow import AsyncDriver, AsyncIteration, Driver, Iteration
from ..values.errors import LlmError, importing
from ..values.replies import Attempt, ChatResponse, PreparedRequest, RunResult, T
from .core import Core
from .settings import resolve_settings
from .streams import AsyncStream, Callbacks, Stream

if TYPE_CHECKING:
    from os import PathLike

    from typing_extensions import Self, TypeForm, Unpack

    from ..runtime.cache.store import ResponseCache
    from ..runtime.limits.rate_limit import RateLimit
    from ..translation.option_types import Messages, Options
    from ..translation.rows import Requests
    from ..values.results import Batch, Embeddings, Estimate, TokenCount
    from .keywords import (
        ClientArguments,
        MapOptions,
        RunOptions,
        StreamOptions,
        TypedMapOptions,
        TypedOptions,
        TypedRunOptions,
        TypedStreamOptions,
    )
    from .run import AsyncRunStream, Run, RunStream

    Pair = tuple[str, ChatResponse[T] | LlmError]


class Client:
    """One client for every provider. Threads, tasks, event loops and processes may share it.

    Building one does no I/O. Use it in a `with` or `async with` block to close its connections at the end.

    Args:
        provider: A name, `"name/model"` or a `Provider`. By default, the variable `LLMBRIDGE_PROVIDER`.
        model: The model's id, which is sent as given. It wins over the one in `provider`.
        api_key: A string, or a function that is called before each request. By default, the provider's variable,
            unless `base_url` is not the provider's. A missing key raises at the first request.
        credentials: A cloud's session or credential object, or a function that gives a bearer token.
        region: Where calls go on Bedrock and Vertex. By default, the cloud's variables.
        project: The project on Vertex. By default, Google's variables or the credentials' own.
        base_model: The model behind a deployment's name or an ARN. It chooses the wire, the profile and the price,
            until you name another `model`.
        base_url: The provider's address, as the vendor's SDK takes it.
        headers: Sent with every request. `None` as a value removes a header.
        timeout: Seconds of silence from the provider after which a request fails. It also limits a fetch
            of credentials.
        max_retries: How often a request that may pass later is sent again.
        defaults: `Options` for every call. A call's own options replace them.
        fallbacks: Providers or clients that are tried in turn when this one fails.
        replicas: Other keys, regions or clouds for the same model, written as `fallbacks` are. Each request goes to
            the one that can take it soonest, and a conversation stays with its own.
        on_unsupported: What happens when a request must lose something to fit the model. `"warn"` issues an
            `AdjustmentWarning`, `"adjust"` only lists it in the reply, and `"raise"` raises `UnsupportedError`.
        on_overflow: What happens when a history outgrows the model's window. `"trim"` leaves out the older turns,
            and `"compact"` has the model summarize them.
        profile: Rules for the model, which override the built-in ones.
        on_attempt: Called with an `Attempt` after each request of a chat.
        trace: Whether calls make OpenTelemetry spans. `"content"` adds the messages. It needs the `otel` extra.
        rate_limit: Paces the requests. Clients that use one key should share one. A copy with another key or
            address gets a new one with the same ceilings.
        response_cache: The path of an SQLite file, or a `ResponseCache`. A call that it holds is not sent again.
        upload_over: A `File` or `Image` of more bytes than this is uploaded once, and then sent by reference.
            By default, nothing is uploaded.
        http_client: Your own httpx client, for the sync methods. llmbridge never closes it.
        async_http_client: The same, for the async methods.
    """

    _core_type: type[Core] = Core

    def __init__(
        self,
        provider: str | Provider | None = None,
        *,
        model: str | None = None,
        api_key: ApiKey | None = None,
        credentials: object = None,
        region: str | None = None,
        project: str | None = None,
        base_model: str | None = None,
        base_url: str | httpx.URL | None = None,
        headers: Mapping[str, str | None] | None = None,
        timeout: float | httpx.Timeout | None = 600,
        max_retries: int = 2,
        defaults: Mapping[str, Any] | None = None,
        fallbacks: Sequence[str | Provider | Client] = (),
        replicas: Sequence[str | Provider | Client] = (),
        on_unsupported: Literal["warn", "adjust", "raise"] = "warn",
        on_overflow: Literal["raise", "trim", "compact"] = "raise",
        profile: ModelProfile | None = None,
        on_attempt: Callable[[Attempt], object] | None = None,
        trace: bool | Literal["content"] = False,
        rate_limit: RateLimit | None = None,
        response_cache: str | PathLike[str] | ResponseCache | None = None,
        upload_over: int | None = None,
        http_client: httpx.Client | None = None,
        async_http_client: httpx.AsyncClient | None = None,
    ) -> None:
        settings = resolve_settings({name: value for name, value in locals().items() if name != "self"})
        self._core = self._core_type(settings)

    def __init_subclass__(cls, *, core: type[Core] | None = None, **keywords: Any) -> None:
        """`core` is how FakeClient puts its script in the place of the network."""
        super().__init_subclass__(**keywords)
        cls._core_type = core or cls._core_type

    @property
    def provider(self) -> str:
        """The provider's name."""
        return self._core.route.target.provider.name

    @property
    def model(self) -> str | None:
        """The model that is asked, if there is one."""
        return self._core.route.target.model

    @property
    def protocol(self) -> str:
        """The wire that the model is asked on."""
        return self._core.route.target.protocol

    @property
    def profile(self) -> ModelProfile:
        """The rules that apply to the model."""
        return self._core.route.target.profile_with_limits

    def with_options(self, **arguments: Unpack[ClientArguments[Client]]) -> Self:
        """A changed copy that shares connections. A new provider inherits no model, key, URL, headers or profile.

        A copy with another provider or model has no replicas, unless it is given some.
        """
        twin = copy.copy(self)
        twin._core = self._core.changed(arguments)
        return twin

    @overload
    def chat(self, messages: Messages, **options: Unpack[TypedOptions[T]]) -> ChatResponse[T]: ...
    @overload
    def chat(self, messages: Messages, **options: Unpack[Options]) -> ChatResponse[Any]: ...
    def chat(self, messages: Messages, **options: Any) -> ChatResponse[Any]:
        """Ask the model, and give its reply. It never runs a tool. The keywords are in `Options`."""
        return Driver(self._core.chat(messages, options)).finish()

    @overload
    async def achat(self, messages: Messages, **options: Unpack[TypedOptions[T]]) -> ChatResponse[T]: ...
    @overload
    async def achat(self, messages: Messages, **options: Unpack[Options]) -> ChatResponse[Any]: ...
    async def achat(self, messages: Messages, **options: Any) -> ChatResponse[Any]:
        """As `chat`."""
        return await AsyncDriver(self._core.chat(messages, options)).finish()

    @overload
    def stream(self, messages: Messages, **options: Unpack[TypedOptions[T]]) -> Stream[T]: ...  # type: ignore[overload-overlap]
    @overload
    def stream(self, messages: Messages, **options: Unpack[Options]) -> Stream[Any]: ...
    @overload
    def stream(self, messages: Messages, **options: Unpack[TypedStreamOptions[T]]) -> ChatResponse[T]: ...
    @overload
    def stream(self, messages: Messages, **options: Unpack[StreamOptions]) -> ChatResponse[Any]: ...
    def stream(self, messages: Messages, **options: Any) -> Any:
        """As `chat`, but the reply arrives piece by piece.

        With no callback keyword, it gives a `Stream` of events. With any, even one that is `None`, it reads to the end
        and gives the reply. The callbacks are in `Listening`.
        """
        callbacks = Callbacks.among(options)
        call = self._core.stream(messages, options, callbacks)
        return Driver(call.flow()).finish(callbacks) if callbacks else Stream(call)

    @overload
    def astream(self, messages: Messages, **options: Unpack[TypedOptions[T]]) -> AsyncStream[T]: ...  # type: ignore[overload-overlap]
    @overload
    def astream(self, messages: Messages, **options: Unpack[Options]) -> AsyncStream[Any]: ...
    @overload
    def astream(
        self, messages: Messages, **options: Unpack[TypedStreamOptions[T]]
    ) -> Coroutine[Any, Any, ChatResponse[T]]: ...
    @overload
    def astream(
        self, messages: Messages, **options: Unpack[StreamOptions]
    ) -> Coroutine[Any, Any, ChatResponse[Any]]: ...
    def astream(self, messages: Messages, **options: Any) -> Any:
        """As `stream`: with a callback keyword a coroutine, and with none a stream for `async with`."""
        callbacks = Callbacks.among(options)
        call = self._core.stream(messages, options, callbacks)
        return AsyncDriver(call.flow()).finish(callbacks) if callbacks else AsyncStream(call)

    @overload
    def run(self, messages: Messages, **options: Unpack[TypedRunOptions[T]]) -> RunResult[T]: ...
    @overload
    def run(self, messages: Messages, **options: Unpack[RunOptions]) -> RunResult[Any]: ...
    def run(self, messages: Messages, **options: Any) -> RunResult[Any]:
        """Ask the model and run the tools that it calls, until it answers, needs approval or runs out of steps.

        It takes the keywords in `Options`, `Listening` and `Running`.
        """
        run = self._run(messages, options, is_async=False)
        return Driver(run.flow()).finish(run.callbacks)

    @overload
    async def arun(self, messages: Messages, **options: Unpack[TypedRunOptions[T]]) -> RunResult[T]: ...
    @overload
    async def arun(self, messages: Messages, **options: Unpack[RunOptions]) -> RunResult[Any]: ...
    async def arun(self, messages: Messages, **options: Any) -> RunResult[Any]:
        """As `run`; tools may be async."""
        run = self._run(messages, options, is_async=True)
        return await AsyncDriver(run.flow()).finish(run.callbacks)

    @overload
    def stream_run(self, messages: Messages, **options: Unpack[TypedRunOptions[T]]) -> RunStream[T]: ...
    @overload
    def stream_run(self, messages: Messages, **options: Unpack[RunOptions]) -> RunStream[Any]: ...
    def stream_run(self, messages: Messages, **options: Any) -> RunStream[Any]:
        """As `run`, as events to iterate over. Leaving early stops the run."""
        with importing():
            from .run import RunStream

            return RunStream(self._run(messages, options, is_async=False, is_iterated=True))

    @overload
    def astream_run(self, messages: Messages, **options: Unpack[TypedRunOptions[T]]) -> AsyncRunStream[T]: ...
    @overload
    def astream_run(self, messages: Messages, **options: Unpack[RunOptions]) -> AsyncRunStream[Any]: ...
    def astream_run(self, messages: Messages, **options: Any) -> AsyncRunStream[Any]:
        """As `stream_run`, for `async with`; tools may be async."""
        with importing():
            from .run import AsyncRunStream

            return AsyncRunStream(self._run(messages, options, is_async=True, is_iterated=True))

    @overload
    def map(
        self, requests: Requests, *, concurrency: int = 64, **options: Unpack[TypedMapOptions[T]]
    ) -> Generator[tuple[Any, ChatResponse[T] | LlmError], None, None]: ...
    @overload
    def map(
        self, requests: Requests, *, concurrency: int = 64, **options: Unpack[MapOptions]
    ) -> Generator[tuple[Any, ChatResponse[Any] | LlmError], None, None]: ...
    def map(self, requests: Requests, *, concurrency: int = 64, **options: Any) -> Any:
        """One `chat` for each item, at the provider's rate limit. Gives `(key, reply or error)` as calls end.

        An error that every row would meet, such as a wrong key, is raised after the replies that are paid for.
        It takes the keywords in `Options` and `Mapped`.

        Args:
            requests: A mapping, a pandas Series, or any iterable, whose keys are then positions. It is read lazily.
                With `template`, its items are dicts, or it is a pandas or polars DataFrame.
            concurrency: The most rows that are under way at once.
        """
        return self._core.map(requests, concurrency, options).pairs()

    @overload
    def amap(
        self, requests: Requests, *, concurrency: int = 64, **options: Unpack[TypedMapOptions[T]]
    ) -> AsyncGenerator[tuple[Any, ChatResponse[T] | LlmError], None]: ...
    @overload
    def amap(
        self, requests: Requests, *, concurrency: int = 64, **options: Unpack[MapOptions]
    ) -> AsyncGenerator[tuple[Any, ChatResponse[Any] | LlmError], None]: ...
    def amap(self, requests: Requests, *, concurrency: int = 64, **options: Any) -> Any:
        """As `map`, for `async for`."""
        return self._core.map(requests, concurrency, options).apairs()

    def estimate(
        self, requests: Requests, *, output_tokens: int, concurrency: int = 64, **options: Unpack[MapOptions]
    ) -> Estimate:
        """What `map` would use and cost with the same arguments, less what the cache holds. It sends nothing.

        Args:
            output_tokens: What you expect of each reply, its reasoning included.
        """
        return Driver(self._core.estimate(requests, output_tokens, options)).finish()

    async def aestimate(
        self, requests: Requests, *, output_tokens: int, concurrency: int = 64, **options: Unpack[MapOptions]
    ) -> Estimate:
        """As `estimate`."""
        return await AsyncDriver(self._core.estimate(requests, output_tokens, options)).finish()

    def prepare(self, messages: Messages, stream: bool = False, **options: Unpack[Options]) -> PreparedRequest:
        """What would be sent. It never uses the network, needs no key and shows none."""
        return self._core.prepare(messages, stream, options)

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        model: str | None = None,
        dimensions: int | None = None,
        purpose: Literal["query", "document"] | None = None,
        concurrency: int = 8,
        too_long: Literal["raise", "cut"] = "raise",
        progress: bool = False,
    ) -> Embeddings:
        """A vector for each text. Any number of texts will do: they are sent in as many requests as it takes.

        If some texts fail, the error's `vectors` has those of the others.

        Args:
            texts: One string, or several.
            model: By default the client's, unless that is a known chat model, and else the provider's default.
            dimensions: Asks for shorter vectors.
            purpose: Whether the texts are what is searched for or what is searched in. Some models use it.
            concurrency: The most requests that run at once.
            too_long: Whether a text that the model refuses as too long fails, or has its start embedded.
            progress: Shows a bar on standard error, with the failures and the cost.
        """
        flow = self._core.embed(texts, model, dimensions, purpose, concurrency, too_long, progress)
        return Driver(flow).finish()

    async def aembed(
        self,
        texts: str | Iterable[str],
        *,
        model: str | None = None,
        dimensions: int | None = None,
        purpose: Literal["query", "document"] | None = None,
        concurrency: int = 8,
        too_long: Literal["raise", "cut"] = "raise",
        progress: bool = False,
    ) -> Embeddings:
        """As `embed`."""
        flow = self._core.embed(texts, model, dimensions, purpose, concurrency, too_long, progress)
        return await AsyncDriver(flow).finish()

    def count_tokens(self, messages: Messages, **options: Unpack[Options]) -> TokenCount:
        """The input tokens of the request that `chat` would send: the provider's count, or else an estimate.

        It counts the history before `on_overflow` shortens it, so it can tell you whether the history fits.
        """
        return Driver(self._core.count_tokens(messages, options)).finish()

    async def acount_tokens(self, messages: Messages, **options: Unpack[Options]) -> TokenCount:
        """As `count_tokens`."""
        return await AsyncDriver(self._core.count_tokens(messages, options)).finish()

    def submit_batch(self, requests: Requests, *, template: str | None = None, **options: Unpack[Options]) -> Batch:
        """Hand the provider many chats to answer within a day or two, at half price.

        `requests` maps keys to prompts or histories; the keys of any other iterable are its positions. The options
        are those of `chat`, and apply to every request. A submit that may have arrived is never sent again.
        With `template`, each item is a row, as in `map`.
        """
        return Driver(self._core.submit_batch(requests, options, template)).finish()

    async def asubmit_batch(
        self, requests: Requests, *, template: str | None = None, **options: Unpack[Options]
    ) -> Batch:
        """As `submit_batch`."""
        return await AsyncDriver(self._core.submit_batch(requests, options, template)).finish()

    def get_batch(self, id: str) -> Batch:
        """A batch's status and counts, as they are now."""
        return Driver(self._core.get_batch(id)).finish()

    async def aget_batch(self, id: str) -> Batch:
        """As `get_batch`."""
        return await AsyncDriver(self._core.get_batch(id)).finish()

    def cancel_batch(self, id: str) -> Batch:
        """Ask the provider to stop a batch. Its status stays `running` until the provider has done so."""
        return Driver(self._core.cancel_batch(id)).finish()

    async def acancel_batch(self, id: str) -> Batch:
        """As `cancel_batch`."""
        return await AsyncDriver(self._core.cancel_batch(id)).finish()

    @overload
    def batch_results(
        self, id: str, *, response_format: TypeForm[T], tools: Sequence[Any] | None = None
    ) -> Iterator[Pair[T]]: ...
    @overload
    def batch_results(
        self, id: str, *, response_format: Any = None, tools: Sequence[Any] | None = None
    ) -> Iterator[Pair[Any]]: ...
    def batch_results(
        self, id: str, *, response_format: Any = None, tools: Sequence[Any] | None = None
    ) -> Iterator[Pair[Any]]:
        """Each key of a batch that has ended, as a string, with its reply or its LlmError, as they are downloaded.

        Pass the `response_format` and `tools` that the batch was submitted with. A batch that is still running, or
        that failed as a whole, raises an LlmError.
        """
        return iter(Iteration[Any](self._core.batch_results(id, response_format, tools)))

    @overload
    def abatch_results(
        self, id: str, *, response_format: TypeForm[T], tools: Sequence[Any] | None = None
    ) -> AsyncIterator[Pair[T]]: ...
    @overload
    def abatch_results(
        self, id: str, *, response_format: Any = None, tools: Sequence[Any] | None = None
    ) -> AsyncIterator[Pair[Any]]: ...
    def abatch_results(
        self, id: str, *, response_format: Any = None, tools: Sequence[Any] | None = None
    ) -> AsyncIterator[Pair[Any]]:
        """As `batch_results`, for `async for`."""
        return aiter(AsyncIteration[Any](self._core.batch_results(id, response_format, tools)))

    def list_models(self) -> list[str]:
        """The ids of the provider's models."""
        return Driver(self._core.list_models()).finish()

    async def alist_models(self) -> list[str]:
        """As `list_models`."""
        return await AsyncDriver(self._core.list_models()).finish()

    def delete_uploads(self) -> int:
        """Delete what this client and its copies have uploaded, at fallbacks and replicas too, and give the number."""
        return Driver(self._core.delete_uploads()).finish()

    async def adelete_uploads(self) -> int:
        """As `delete_uploads`."""
        return await AsyncDriver(self._core.delete_uploads()).finish()

    def close(self) -> None:
        """Close the idle connections, and a response cache's file. The client still works afterwards."""
        Driver(self._core.chain.close_caches()).finish()
        for pool in self._core.pools():
            pool.close()

    async def aclose(self) -> None:
        """As `close`, and this event loop's connections too."""
        for pool in self._core.pools():
            await pool.aclose()
        await AsyncDriver(self._core.chain.close_caches()).finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._core.route.target.name!r})"

    def _run(self, messages: Messages, given: Mapping[str, Any], is_async: bool, is_iterated: bool = False) -> Run:
        with importing():
            from .run import Run

            return Run(self, messages, given, is_async=is_async, is_iterated=is_iterated)
