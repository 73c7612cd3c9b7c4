"""From a history and options to the bytes of one request."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from ...adapters.base import Request, split_system
from ...adapters.cache_marks import with_shared_marks
from ...catalog.presets import PRESETS
from ...catalog.rules import SAMPLING
from ...values.errors import InvalidRequestError, did_you_mean
from ...values.headers import comma_items, masked, scrub
from ...values.json import Json, encode, loads, merged, replace_lone_surrogates, standard_dumps, without
from ...values.media import Media
from ...values.messages import ChatMessage, build_message
from ...values.parts import Text
from ...values.replies import PreparedRequest
from ..history.inputs import History
from ..history.trim import text_tokens, tokens_in
from ..hosts import Action
from ..repair import repair
from ..repair.calls import declare_called_tools
from ..report import AdjustmentLog
from ..target import Target
from . import parameters
from .toolset import Toolset

if TYPE_CHECKING:
    from ..option_types import Options
    from .output import OutputPlan

_SHORT_HISTORY = 8


class RequestEditor(Protocol):
    """The hooks before and after rendering, for a request that came as a vendor's body."""

    def options_for(self, options: Options, target: Target, report: AdjustmentLog) -> Options:
        """The call's options as this target should get them."""

    def __call__(self, rendered: RenderedRequest) -> None:
        """Change the body and the headers, before the host wraps them."""


class UploadReferences(Protocol):
    """What puts uploads in the place of a request's large parts."""

    def apply(self, request: Request) -> Request: ...

    def id_of(self, media: Media) -> str | None: ...

    def changes(self, message: ChatMessage) -> bool: ...


class RequestInputs:
    """A history and options for one target. `providers` names all of the client's, for which options may be meant."""

    __slots__ = (
        "edit_request",
        "file_owner",
        "history",
        "is_streamed",
        "options",
        "providers",
        "references",
        "target",
        "wants_stream",
    )

    def __init__(
        self, history: History, options: Options, target: Target, stream: bool, providers: Collection[str] = ()
    ) -> None:
        self.history = history
        self.options = options
        self.target = target
        self.wants_stream = stream
        self.is_streamed = stream and _can_stream(options, target)  # or else it gets a plain request
        self.providers = providers
        self.edit_request: RequestEditor | None = None
        self.file_owner: Target | None = None  # who stores the files whose ids the caller wrote, if not the target
        self.references: UploadReferences | None = None

    def for_target(self, target: Target) -> RequestInputs:
        inputs = RequestInputs(self.history, self.options, target, self.wants_stream, self.providers)
        inputs.edit_request, inputs.file_owner, inputs.references = self.edit_request, self.file_owner, self.references
        return inputs


def _can_stream(options: Options, target: Target) -> bool:
    lacks = target.rules.lacks
    if "output_stream" in lacks and options.get("response_format") is not None:
        return False
    return not ("stream" in lacks or ("tool_stream" in lacks and options.get("tools")))


class RenderedRequest:
    """One request to one target. `messages` is what to send of the history, if that is not all of it."""

    upload_ids: Sequence[str] = ()  # known once it is sent

    def __init__(self, inputs: RequestInputs, messages: Sequence[ChatMessage] | None = None) -> None:
        history, options, target = inputs.history, inputs.options, inputs.target
        if not history.messages:
            raise InvalidRequestError("messages is empty")
        self.target = target
        self.messages = history.messages if messages is None else messages
        self.report = report = AdjustmentLog(history)
        if inputs.edit_request:
            options = inputs.edit_request.options_for(options, target, report)
        self.options = options
        model, rules = target.require_model(), target.rules
        self.request = request = Request(target.provider, model, target.profile, inputs.is_streamed, rules)
        self.url = target.url(inputs.is_streamed)
        self.headers = target.headers

        self.toolset = Toolset(options.get("tools") or (), target, report)
        request.tools = self.toolset.tools
        request.cache = bool(options.get("cache"))
        self.output = self._plan_output() if "response_format" in options else None
        room = parameters.room_for_reply(rules.total_limits, self.estimate()) if rules.total_limits else None
        parameters.fit_limit(request, options, target, report, room)
        if options.get("citations"):
            parameters.fit_citations(request, options, target, report)
        request.messages = repair(
            self._with_instructions(list(self.messages)),
            target,
            report,
            takes_name=self.toolset.takes_name,
            argument_names=self.toolset.argument_names,
            allows_prefill=self._allows_prefill(),
            cites=request.citations,
            file_owner=inputs.file_owner,
            whole=None if self.messages is history.messages else history.messages,
            resumes="provider_options" in options
            and target.adapter.resumes(own_provider_options(options["provider_options"], target)),
        )
        parameters.fit_reasoning(request, options, target, report)
        if not options.keys().isdisjoint(SAMPLING):
            parameters.fit_sampling(request, options, target, report)
        if "logprobs" in options:
            parameters.fit_logprobs(request, options, target, report)
        if (choice := options.get("tool_choice")) is not None:
            parameters.fit_tool_choice(request, self.toolset.choice(choice, request), target, report)
        if "parallel_tool_calls" in options:
            parameters.fit_parallel_calls(request, options, target, report)
        if target.adapter.needs_called_tools:
            declare_called_tools(request, target, report)
        if request.cache and "cache" in rules.refused_options:
            request.cache = False
            report.add("option_dropped", "cache", f"{target.name} is not known to cache; base_model names its model")

        references = self.references = inputs.references
        self.body = target.adapter.render(references.apply(request) if references else request)
        if self.toolset.search:
            self.body |= self.toolset.search.fields
        if not rules.edited_fields.isdisjoint(self.body):
            self.body = self._edited(self.body)
        # What the caller wrote for this very provider is sent as written, so it comes after the rules.
        if by_provider := options.get("provider_options"):
            self.body = with_provider_options(self.body, by_provider, target, inputs.providers, report)
        if request.cache and self.body.get("cache_control"):  # now, since provider_options may set its lifetime
            self.body = with_shared_marks(self.body)
        if inputs.edit_request:
            inputs.edit_request(self)
        self._finish()
        if target.added_rules:
            self._apply_learned_rules(inputs.wants_stream)

    def estimate(self) -> float:
        """Roughly the tokens of the messages."""
        return tokens_in(self.messages) + text_tokens(self.options.get("system") or "")

    def _apply_learned_rules(self, wants_stream: bool) -> None:
        from ..repair.refused import holds_refused_binding
        from .rules import report_quiet_rules

        target = self.target
        if holds_refused_binding(self.messages, target) and (remedy := target.adapter.stale_thinking_remedy(self.body)):
            self.amend(*remedy)
            self.report.add("thinking_dropped", "messages", "earlier turns changed, so later thinking is dropped")
        report_quiet_rules(self.request, self.options, target, wants_stream, self.report)

    def amend(self, fields: Json, headers: Mapping[str, str] | None = None) -> None:
        """Change the finished request. A header's value joins the caller's own in a comma list."""
        if not self.target.rules.edited_fields.isdisjoint(fields):
            fields = self._edited(fields)
        self.body = merged(self.body, fields)
        for name, value in (headers or {}).items():
            self.headers = self.headers | {name: ",".join(comma_items(self.headers.get(name), value))}
        self._finish()

    def add_fields(self, fields: Json) -> None:
        """For an editor: add the fields as they are, less what the rules refuse. A group joins the body's own."""
        if not self.target.rules.edited_fields.isdisjoint(fields):
            fields = self._edited(fields)
        body = self.body = dict(self.body)
        for name, value in fields.items():
            is_group = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if is_group else value

    def _edited(self, fields: Json) -> Json:
        from .rules import edit_body

        return edit_body(fields, self.target, self.report)

    def _finish(self) -> None:
        action: Action = "stream" if self.request.stream else "chat"
        self.body, self.headers = self.target.host.wrap(self.body, self.headers, action)
        self.content = self._encode()

    def public(self) -> PreparedRequest:
        url = scrub(str(self.url), self.target.endpoint.secrets)
        headers = masked(without(self.headers))
        return PreparedRequest("POST", url, headers, json.loads(self.content), list(self.report.adjustments))

    def _plan_output(self) -> OutputPlan | None:
        from .output import OutputPlan, read_response_format

        if (wanted := read_response_format(self.options["response_format"])) is None:
            return None
        plan = OutputPlan(wanted, self.target, self.toolset, self.report)
        self.request.output = plan.format
        return plan

    def _with_instructions(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        if system := self.options.get("system"):
            messages.insert(0, self.report.note_source(build_message("system", [Text(system)]), "system"))
        if self.output and self.output.instruction:
            instruction = self.report.note_source(
                build_message("system", [Text(self.output.instruction)]), "response_format"
            )
            messages.insert(len(split_system(messages)[0]), instruction)
        return messages

    def _allows_prefill(self) -> bool:
        if "no_prefill" in self.target.rules.history:
            return False
        asks_for_more = self.options.get("reasoning", "none") != "none" or self.request.output is not None
        return not (asks_for_more and self.target.adapter.trims_prefill)  # Claude combines neither with a prefill

    def _encode(self) -> bytes:
        is_short = len(self.messages) <= _SHORT_HISTORY and not _has_media(self.messages)
        if is_short:
            with suppress(TypeError, ValueError, RecursionError):  # the engine knows more types
                return standard_dumps(self.body).encode()
        try:
            try:
                content = encode(self.body)
            except ValueError:
                self.body = replace_lone_surrogates(self.body)
                content = encode(self.body)
                self.report.add("text_mended", "messages", "half a surrogate pair is not valid text")
            # The engine writes NaN and Infinity bare, which is not JSON. Schemas have none left, and searching a long
            # history for them would cost a tenth of the call.
            if (is_short or "provider_options" in self.options) and (b"NaN" in content or b"Infinity" in content):
                loads(content)
        except ValueError as error:
            raise InvalidRequestError(f"the request holds something that JSON cannot: {error}") from None
        return content


def _has_media(messages: Sequence[ChatMessage]) -> bool:
    return any(isinstance(part, Media) for message in messages if not message.plain for part in message.parts)


def _own_names(target: Target) -> list[str]:
    """The names in `provider_options` that a target takes, the strongest last. A cloud's name covers all its wires."""
    provider, name = target.provider, target.provider.name.lower()
    cloud = [provider.vendor] if provider.cloud and provider.vendor and provider.vendor != name else []
    return list(dict.fromkeys((*cloud, target.protocol, name)))


def own_provider_options(given: Mapping[str, Mapping[str, Any]] | None, target: Target) -> Json:
    """The fields that the caller wrote for this target's wire or provider."""
    own = _own_names(target)
    written = [fields for name, fields in (given or {}).items() if name.strip().lower() in own]
    return {name: value for fields in written for name, value in fields.items()}


def with_provider_options(
    body: Json,
    given: Mapping[str, Mapping[str, Any]],
    target: Target,
    providers: Collection[str],
    report: AdjustmentLog,
) -> Json:
    """`providers` names all of the client's own. Every name is judged here, and nowhere else."""
    own = _own_names(target)
    by_name = {name.strip().lower(): fields for name, fields in given.items()}
    known = [*own, *PRESETS, *(name.lower() for name in providers)]
    for name in sorted(by_name.keys() - set(known)):
        if advice := did_you_mean(name, known, cutoff=0.85):
            raise InvalidRequestError(f"provider_options names no provider {name!r}.{advice}")
        # It may be another client's own Provider, but more likely it is a field that lacks its provider's name.
        why = f"no provider here has that name; a field goes under one, as in {{{target.provider.name!r}: {{...}}}}"
        report.add("option_dropped", f"provider_options.{name}", why)
    vendor = target.provider.vendor
    if vendor in by_name and vendor not in providers and by_name.keys().isdisjoint(own):
        why = f"{target.name} takes only the fields under {target.provider.name!r}"
        report.add("option_dropped", f"provider_options.{vendor}", why)
    for name in own:
        try:
            body = merged(body, dict(by_name.get(name, {})))
        except RecursionError:
            raise InvalidRequestError(f"provider_options.{name} is nested too deeply, or contains itself") from None
    body, lost = target.host.adopt_options(body, by_name)
    for path in lost:
        report.add("option_dropped", f"provider_options.{path}", f"{target.name} is asked on a wire that lacks it")
    return body
