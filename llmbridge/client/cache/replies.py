"""A chat call in the response cache: its key, and its reply as an entry. Both are a stored format."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

import httpx

from ...runtime.cache.in_flight import Claim
from ...runtime.cache.store import Store, make_key
from ...runtime.deadline import Deadline
from ...runtime.flow import Flow
from ...tools.definition import Tool
from ...tools.inputs import VendorTool, read_tools
from ...translation.reply.body import SHAPE_ERRORS
from ...translation.reply.finalize import ReplyFinalizer
from ...translation.reply.reader import ReplyReader, check_step, failure_in
from ...translation.report import AdjustmentLog, apply_unsupported_policy
from ...translation.request.prepare import RenderedRequest, RequestInputs
from ...translation.request.toolset import Toolset
from ...values.adjustments import Adjustment
from ...values.annotations import Logprob
from ...values.base import RESPONSES
from ...values.errors import InvalidRequestError, LlmError
from ...values.forms.stored import from_record, to_record
from ...values.headers import clean_headers, is_secret, is_secret_parameter, scrub
from ...values.json import Json, core, encode, replace_lone_surrogates, without
from ...values.messages import ChatMessage
from ...values.parts import Text, ToolCall
from ...values.replies import ChatResponse, Choice
from ...values.usage import Usage
from ..operation import CallState, Plan

if TYPE_CHECKING:
    from ...translation.request.output import OutputPlan

# They say how a call is made or judged, or are in the key in another form.
_OPTIONS_BESIDE_THE_REQUEST = {"timeout", "deadline", "meter", "output_retries", "model", "headers"}
_TRACING_HEADERS = ("traceparent", "tracestate", "baggage", "x-request-id", "x-client-request-id", "user-agent")
# Fields in which servers repeat a request, besides those that have the name of one of its own.
_ECHOES = {
    *("instructions", "tools", "tool_choice", "text", "metadata", "user", "input", "messages", "prompt"),
    *("prompt_logprobs", "prompt_token_ids", "prompt_text", "generation_settings", "__verbose", "trace"),
}
_NO_ECHOES = {"model", "service_tier", "usage", "id", "output", "content"}  # a request may have these names too
_SHORTENINGS = ("history_trimmed", "history_compacted", "result_shortened")
# The ids that llmbridge.sdk draws anew for each reply, which come back in the next request.
_SDK_IDS = re.compile(r'(id":"(?:call_lb|rs_))([0-9a-f]{24})(?=_|[0-9a-f]{4}")')
_LARGE_FILE = 1 << 16  # bytes. A larger one is in a key by its digest, so it is not read again at every step.
_SHORTEST_KEY = 16  # a shorter one is a placeholder, and may be a word of any reply
_MOST_CALLS_AWAITED = 2  # or equal calls that all fail would do so one after another


class CachedCall:
    """One call's entries in a store: one for each of the providers that may answer it."""

    def __init__(self, store: Store, plans: Sequence[Plan], state: CallState) -> None:
        self._store = store
        self._state = state
        self._keys = {plan: reply_key(plan, state) for plan in plans}
        self._plan = plans[0]  # of the hit, once there is one
        self._claim: Claim | None = None
        self.hit: ChatResponse[Any] | None = None

    def look_up(self) -> Flow[ChatResponse[Any] | None]:
        """The first reply that the call would return."""
        values = yield from self._store.get_many(list(self._keys.values()), self._plan.deadline)
        for plan, value in zip(self._keys, values, strict=True):
            try:
                if value is not None and (reply := unpack_reply(value, plan, self._state)):
                    self._plan, self.hit = plan, reply
                    break
            except SHAPE_ERRORS as error:
                self._store.warn("has a reply that cannot be read", type(error).__name__)
        return self.hit

    def replay(self) -> Flow[ChatResponse[Any] | None]:
        """As `look_up`, with the warnings and the events of a live reply."""
        reply, state = (yield from self.look_up()), self._state
        if reply is None:
            return None
        if reply.adjustments:
            apply_unsupported_policy(reply.adjustments, self._plan.settings.on_unsupported, state.warned)
        if state.delivered_events is not None:
            if (step := state.step) and (cause := step.restart_cause):
                from ...values.run_events import StepRestart

                step.restart_cause = None
                yield [StepRestart(step.number, cause)]
            yield ReplyReader(ReplyFinalizer(self._plan.target), is_stream=False).emit_missing_events(reply)
        return reply

    def replay_or_claim(self) -> Flow[ChatResponse[Any] | None]:
        """As `replay`, but a miss waits for an equal call that is under way. Call `release` when this one has ended.

        No call waits for a stream, since its reader may be the very caller who waits.
        """
        plan, patience = self._plan, None
        claim = self._claim = Claim((self._store.identity, self._keys[plan]))
        for calls_awaited in range(_MOST_CALLS_AWAITED + 1):
            # Taken before the look, or a reply that is written between the two would be missed.
            holder = claim.take() if self._state.delivered_events is None else claim.holder()
            if (yield from self.replay()) or holder is claim or holder is None or self._store.is_offline:
                break
            if calls_awaited < _MOST_CALLS_AWAITED:
                timeout = plan.options.get("timeout", plan.settings.timeout)
                seconds = timeout.read if isinstance(timeout, httpx.Timeout) else timeout
                patience = patience or Deadline(plan.deadline.limit(seconds))
                yield from holder.wait(patience)
        return self.hit

    def release(self) -> None:
        if self._claim:
            self._claim.release()

    def partial_json(self) -> Any:
        from ...translation.request.output import read_unfinished

        return self.hit and read_unfinished(self.hit.text, _output_plan(self._plan, self._state))

    def keep(
        self, plan: Plan, reply: ChatResponse[Any], rendered: RenderedRequest | None, secrets: Iterable[str] = ()
    ) -> Flow[None]:
        """Write the reply that the call returns. `plan` is that of the provider that gave it."""
        try:
            value = pack_reply(reply, plan, rendered, is_step=self._state.step is not None, secrets=secrets)
        except ValueError as error:
            self._store.warn("cannot hold a reply", error)
        else:
            yield from self._store.set(self._keys[plan], value, plan.deadline)


def address_of(plan: Plan) -> list[Any]:
    """Who is asked, as far as that is known with no key and no network. It is the start of every key."""
    target, headers = plan.target, {}
    if plan.settings.headers or "headers" in plan.options:
        given = clean_headers(plan.settings.headers) | clean_headers(plan.options.get("headers"))
        headers = {name: given[name] for name in sorted(given) if not (is_secret(name) or name in _TRACING_HEADERS)}
    endpoint, provider = target.endpoint, target.provider
    query = [pair for pair in parse_qsl(endpoint.query) if not is_secret_parameter(pair[0])] if endpoint.query else []
    url = endpoint.base_url if endpoint.base_url or provider.region_env else _default_url(plan)
    return [provider.name, url, query, *target.host.location.given, target.protocol, target.model, headers]


def _default_url(plan: Plan) -> str | None:
    try:
        return plan.target.host.base_url()
    except LlmError:  # a fallback that is not set up fails when its turn comes
        return None


def reply_key(plan: Plan, state: CallState) -> str:
    """The key of the call as the caller made it, so no repair, retry or upload changes it."""
    options: Json = {}
    for name, value in sorted(plan.options.items()):
        if name == "tools":
            value = [_described_tool(tool) for tool in read_tools(plan.options["tools"] or ())]
        elif name == "response_format":
            value = _described_format(value)
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
        if name not in _OPTIONS_BESIDE_THE_REQUEST and not (name in ("sample", "tools") and not value):
            options[name] = value
    record = _record_from_an_sdk if state.edit_request else to_record
    history = [record(message, _LARGE_FILE) for message in state.history.messages]
    call = [address_of(plan), options, history, state.sdk_fields]
    try:
        text = _canonical(call)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"the request holds something that JSON cannot: {error}") from None
    if state.edit_request:
        numbers: dict[str, int] = {}
        text = _SDK_IDS.sub(lambda found: f"{found[1]}{numbers.setdefault(found[2], len(numbers))}", text)
    return make_key("reply", text.encode())


def _record_from_an_sdk(message: ChatMessage, digests_over: int) -> Json:
    """A turn, less what depends on whether the SDK got it live or from the cache, whole or as a stream."""
    record = to_record(message, digests_over)
    if message.role != "assistant":
        return record
    for part, written in zip(message.parts, record["parts"], strict=True):
        if type(part) is ToolCall and not part.error:  # an SDK joins a stream's pieces with its own spacing
            written["arguments"] = _canonical(part.borrow_arguments())
        if part.native:
            is_item = part.native.protocol == RESPONSES and type(part) in (Text, ToolCall)
            fields = without(part.native.fields, "id", "status") if is_item else part.native.fields
            del written["native"]
            if fields:
                written["native"] = json.loads(json.dumps(fields, sort_keys=True, default=_as_json))
    parts = [part for part in record["parts"] if part != {"type": "text", "text": ""}]
    return without(record, "origin") | {"parts": parts}


def _as_json(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else core().from_json(encode(value))


_canonical = json.JSONEncoder(separators=(",", ":"), default=_as_json).encode


def _described_tool(tool: object) -> object:
    if isinstance(tool, Tool):
        return [tool.name, tool.description, tool.parameters, tool.strict, tool.native and tool.native.fields]
    return tool.fields if isinstance(tool, VendorTool) else repr(tool)


def _described_format(given: object) -> object:
    from ...translation.request.output import read_response_format

    spec = read_response_format(given)
    return spec and [spec.schema, spec.name, spec.strict, spec.description]


def pack_reply(
    reply: ChatResponse[Any],
    plan: Plan,
    rendered: RenderedRequest | None = None,
    *,
    is_step: bool = False,
    secrets: Iterable[str] = (),
) -> bytes:
    """The reply as the caller gets it, with its ids and its summary, so that the next turn has the same key again.

    Raises ValueError for one that cannot be stored.
    """
    echoes = (_ECHOES.union(rendered.body) if rendered else _ECHOES) - _NO_ECHOES
    usage, output = reply.usage, rendered and rendered.output
    record: Json = {
        "choices": [_choice_record(choice) for choice in reply.choices],
        "usage": {name: count for name in Usage.__match_args__ if (count := getattr(usage, name))},
        "id": reply.id,
        "model": reply.model,
        "request_id": reply.request_id,
        "raw": {name: value for name, value in reply.raw.items() if name not in echoes},
    }
    if reply.adjustments:
        record["adjustments"] = [asdict(each) for each in reply.adjustments]
        if any(each.code in _SHORTENINGS for each in reply.adjustments):
            record["on_overflow"] = plan.settings.on_overflow
    adapter = plan.target.adapter
    if adapter.sets_window and ("on_overflow" in record or reply.stop_reason == "length"):
        record["window"] = adapter.asked_window  # another window would give another reply
    if output:
        record["output"] = output.form
    if is_step:
        record["is_step"] = True
    try:
        value = encode(record)
    except ValueError:
        value = encode(record := replace_lone_surrogates(record))
    if shown := [secret for secret in secrets if len(secret) >= _SHORTEST_KEY and secret.encode() in value]:
        if scrub(record["choices"], shown) != record["choices"]:
            raise ValueError("it repeats a key")
        return encode(scrub(record, shown))
    return value


def _choice_record(choice: Choice) -> Json:
    record: Json = {"message": to_record(choice.message), "stop": [choice.stop_reason, choice.raw_stop_reason]}
    if choice.logprobs:
        record["logprobs"] = [[each.token, each.logprob, each.top] for each in choice.logprobs]
    return record


def unpack_reply(value: bytes, plan: Plan, state: CallState) -> ChatResponse[Any] | None:
    """The entry's reply, or None if this call would not return it. Raises one of SHAPE_ERRORS if it is damaged."""
    record = core().from_json(value)
    if record.get("on_overflow", plan.settings.on_overflow) != plan.settings.on_overflow:
        return None
    if "window" in record and record["window"] != plan.target.adapter.asked_window:
        return None
    choices = [_read_choice(each) for each in record["choices"]]
    reply: ChatResponse[Any] = ChatResponse(usage=Usage(**record["usage"]), choices=choices, id=record["id"])
    reply.provider, reply.model, reply.request_id = plan.target.provider.name, record["model"], record["request_id"]
    reply.raw, reply.cached = record["raw"], True
    reply.adjustments = [Adjustment(**each) for each in record.get("adjustments", ())]
    if state.step and not record.get("is_step") and not _serves_a_run(reply, plan, state):
        return None
    if "response_format" in plan.options and state.edit_request is None and (output := _output_plan(plan, state)):
        output.form = record.get("output", output.form)
        if reply.stop_reason == "stop":
            try:
                reply.outputs = [output.read(reply.message)]
            except ValueError:  # a validator may be stricter than it was, with the same schema
                return None
        elif reply.stop_reason not in ("pause", "tool_calls"):
            return None
    return reply


def _read_choice(record: Json) -> Choice:
    choice = Choice(from_record(record["message"], "message"), *record["stop"])
    choice.logprobs = [Logprob(*each) for each in record.get("logprobs", ())]
    return choice


def _serves_a_run(reply: ChatResponse[Any], plan: Plan, state: CallState) -> bool:
    """A run asks again for some turns that `chat` returns."""
    assert state.step is not None
    if failure_in(reply, None, is_step=True) or any(call.id in state.step.call_ids for call in reply.tool_calls):
        return False
    try:
        inputs = RequestInputs(state.history, plan.options, plan.target, False, state.providers)
        check_step(reply, RenderedRequest(inputs))
    except LlmError:
        return False
    return True


def _output_plan(plan: Plan, state: CallState) -> OutputPlan | None:
    from ...translation.request.output import OutputPlan, read_response_format

    spec = read_response_format(plan.options["response_format"]) if "response_format" in plan.options else None
    report = AdjustmentLog(state.history)
    return OutputPlan(spec, plan.target, Toolset((), plan.target, report), report) if spec else None
