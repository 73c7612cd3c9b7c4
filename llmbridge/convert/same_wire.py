"""A request for a target on its own wire. Every field goes as it was written, unless the target's rules refuse it.

The request is still rendered from its history and options, since that is where the rules act. The written fields are
then laid over the result, less those that a rule has changed.
"""

from __future__ import annotations

from typing import Any

from ..adapters.fields import inner, listed
from ..adapters.openai_responses.response import INCLUDED
from ..catalog.models import identify
from ..catalog.rules import EFFORTS
from ..translation.request.prepare import RenderedRequest
from ..translation.target import Target
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.json import Json, without
from .history import WrittenHistory, is_prompt, parts_identity
from .options import EFFORT_PATHS, FORMAT_PATHS, OPTION_NAMES, THINKING_OFF, value_at, with_value
from .tools import SEARCH_FIELD, FunctionNames, custom_input

_TOOL_FIELDS = ("tool_choice", "parallel_tool_calls")


class SameWire:
    """One request at one target. `fields` is the body less its model and history, and `options` what was read of it."""

    def __init__(self, fields: Json, options: Any, model: object, target: Target) -> None:
        self._fields, self._options, self._target = fields, options, target
        self._wire = target.protocol
        self._model = model

    @property
    def _is_named(self) -> bool:
        """Whether the caller chose the fields for this very model, which a cloud or a dated id may spell otherwise."""
        own = self._target.base_model or self._target.require_model()
        known = identify(own)
        return self._model == own or (known is not None and known == identify(str(self._model)))

    def needless_options(self) -> list[str]:
        """The options that would change a field which the target takes as it is."""
        fields, options, lacks = self._fields, self._options, self._target.rules.lacks
        needless = [OPTION_NAMES[name] for name in fields if name in OPTION_NAMES and not self._is_rendered(name)]
        if "cache" in options:
            needless.append("cache")
        if self._wire == ANTHROPIC and "reasoning" in options and "thinking" not in fields:
            needless.append("reasoning")  # an effort alone does not turn thinking on
        if "response_format" in options and options["response_format"]["type"] == "json_object":
            has_json_mode = "json_mode" not in lacks and not (options.get("tools") and "schema_with_tools" in lacks)
            needless += ["response_format"] * has_json_mode
        return needless

    def _is_rendered(self, name: str) -> bool:
        """Whether the wire's adapter writes this field."""
        if self._wire == CHAT:
            return name not in ("max_output_tokens", "stop_sequences")
        is_of_tools = name == "tools" or (name == "parallel_tool_calls" and self._wire == RESPONSES)
        return is_of_tools or name in self._target.adapter.setting_fields.values()

    def write(self, rendered: RenderedRequest, history: WrittenHistory, names: FunctionNames) -> None:
        self._rendered, self._request, self._body = rendered, rendered.request, rendered.body
        self._written = {
            name: value
            for name, value in self._fields.items()
            if name not in OPTION_NAMES or not self._is_rendered(name) or self._is_respelt(name, value)
        }
        if self._wire == RESPONSES:
            self._keep_items(history, names)
        if "tools" in self._options or "tool_choice" in self._options:
            self._keep_tools()
        if self._written:
            self._keep_format()
            self._keep_thinking() if self._wire == ANTHROPIC else self._keep_effort()
            self._keep_logprobs()
            if not self._request.stream:
                self._written.pop("stream_options", None)
        rendered.body = self._body
        rendered.add_fields(self._written)

    def _as_written(self, path: str) -> None:
        self._body = with_value(self._body, path, None)

    def _as_rendered(self, path: str) -> None:
        self._written = with_value(self._written, path, None)

    def _is_respelt(self, name: str, value: object) -> bool:
        """Whether the adapter says the same in other words, or leaves it out as it asks for nothing."""
        if name == "parallel_tool_calls":
            return self._wire == RESPONSES and not self._request.tools  # Chat refuses it with no tools
        if name == "n":
            return value == 1 and name not in self._target.rules.refused_options
        return name == "stop" and self._body.get(name) == [value]

    def _keep_items(self, history: WrittenHistory, names: FunctionNames) -> None:
        """The adapter writes one item for each turn of the user or the system, and `instructions` as such a turn."""
        items = self._body.get("input")
        prompts = [message for message in self._request.messages if is_prompt(message)]
        indexes = [index for index, item in enumerate(items or ()) if item.get("role", "assistant") != "assistant"]
        if not isinstance(items, list) or len(indexes) != len(prompts):  # the client's provider_options have a say
            return
        items, written = list(items), history.written_prompts()
        has_edits = self._target.rules.refuses_fields or "input" in self._target.rules.edited_fields
        references = self._rendered.references
        for index, prompt in zip(indexes, prompts, strict=True):
            if references and references.changes(prompt):  # as written, it would have the bytes
                continue
            item = written.get(parts_identity(prompt), items[index])
            if item is None and len(items) > 1:
                self._written["instructions"], items[index] = history.system, None
            elif isinstance(item, dict) and item.get("role") == prompt.role and not has_edits:
                items[index] = without(item, "llmbridge")
        items = [item for item in items if item is not None]
        if names.has_members:
            items = self._with_calls_in_own_shape(items, names)
        text = next((each for each in written.values() if isinstance(each, str)), None)
        self._body = self._body | {"input": text if items == [{"role": "user", "content": text}] else items}

    def _with_calls_in_own_shape(self, items: list[Json], names: FunctionNames) -> list[Json]:
        """A history has calls under their functions' names, and another wire's turn has them as calls of functions."""
        turns = [turn for turn in self._request.messages if turn.origin and turn.origin.protocol != RESPONSES]
        calls = {call.id: names.in_own_shape(call, RESPONSES) for turn in turns for call in turn.calls}
        shaped = []
        for item in items:
            call = calls.get(item.get("call_id", ""))
            own = call.native.fields if call and call.native else {}
            if item.get("type") == "function_call_output":
                item = item | {"type": f"{own['type']}_output"} if "type" in own else item
            elif call and "type" in own:
                item = without(item, "arguments") | own | {"name": call.name, "input": custom_input(call)}
            elif "namespace" in (item := item | own) and "name" in item:
                item["name"] = names.written_name(item["name"])
            shaped.append(item)
        return shaped

    def _keep_tools(self) -> None:
        rendered = self._rendered
        is_adjusted = any(each.path.startswith(("tools", *_TOOL_FIELDS)) for each in rendered.report.adjustments)
        is_sent = "tool_choice" in self._body or (self._wire == RESPONSES and not self._request.tools)
        if is_sent and not is_adjusted and "tool_choice" in self._written:
            self._as_written("tool_choice")
        else:
            self._as_rendered("tool_choice")
        if len(self._options.get("tools", ())) > len(self._fields.get("tools", ())):  # it was read as a search
            self._as_rendered(SEARCH_FIELD)
        if self._wire == RESPONSES and "tools" in self._body:  # left out, `strict` is the server's to decide
            undecided = [tool.get("name") for tool in listed(self._fields, "tools") if tool.get("strict") is None]
            lenient = "strict_tools" in self._target.rules.lacks
            tools = [
                without(tool, "strict") if "strict" in tool and not lenient and tool.get("name") in undecided else tool
                for tool in self._body["tools"]
            ]
            self._body = self._body | {"tools": tools}

    def _keep_format(self) -> None:
        """The schema is the one that was fitted to the target. All around it is as written."""
        if "response_format" not in self._options:
            return
        path, output = FORMAT_PATHS[self._wire], self._request.output
        if self._rendered.output is None:
            self._as_written(path)
        elif output is None or output.schema is None or value_at(self._body, path) is None:
            self._as_rendered(path)
        else:
            self._as_written(path)
            group = f"{path}.json_schema" if value_at(self._written, f"{path}.json_schema") else path
            self._written = with_value(self._written, f"{group}.schema", output.schema)
            if value_at(self._written, f"{group}.strict") and not output.strict:
                self._written = with_value(self._written, f"{group}.strict", False)

    def _keep_effort(self) -> None:
        if (asked := self._options.get("reasoning")) is None:
            return
        path, sent = EFFORT_PATHS[self._wire], self._request.reasoning
        is_minimal = value_at(self._written, path) == "minimal"
        # The models that can turn reasoning off have no "minimal", and one that is not known may have either.
        takes_minimal = self._is_named or "none" not in self._target.rules.allowed.get("reasoning", ())
        if is_minimal and sent == asked and not (takes_minimal and self._is_sent_as(asked)):
            self._rendered.report.add("option_clamped", path, "'minimal' is taken as 'low'")
        if sent != asked or not self._is_sent_as(asked) or (is_minimal and not takes_minimal):
            self._as_rendered(path if self._wire == CHAT or self._request.reasons else "reasoning")
        if self._wire == RESPONSES:
            self._as_written("reasoning.summary")

    def _is_sent_as(self, effort: str) -> bool:
        """Some providers have a switch or other words in place of the levels."""
        return effort in (self._body.get("reasoning_effort"), value_at(self._body, "reasoning.effort"))

    def _keep_thinking(self) -> None:
        thinking, path = inner(self._written, "thinking"), EFFORT_PATHS[ANTHROPIC]
        is_off = not thinking or thinking.get("type") in THINKING_OFF
        if thinking and self._takes_thinking(thinking):
            self._as_written("thinking")
            self._as_written(path)
        elif thinking:
            details = without(thinking, "type", "budget_tokens") if self._request.reasons and not is_off else None
            self._written = with_value(self._written, "thinking", details if "thinking" in self._body else None)
            if not is_off and self._options.get("reasoning") == value_at(self._written, path):
                self._as_rendered(path)
        if (effort := value_at(self._written, path)) and not self._takes_effort(effort):
            self._as_rendered(path)
            if is_off or thinking.get("type") == "enabled":
                self._rendered.report.add("option_dropped", path, f"{self._target.name} has no effort {effort!r}")

    def _takes_thinking(self, thinking: Json) -> bool:
        request, kind, budget = self._request, thinking.get("type"), thinking.get("budget_tokens")
        if request.reasoning != self._options.get("reasoning"):
            return False
        limit = request.settings["max_tokens"]
        if type(budget) is int and budget >= limit and limit != self._fields.get("max_tokens"):
            return False
        form, is_learned = request.profile.thinking, self._target.rules.profile_fields
        if (self._is_named or form is None) and is_learned.keys().isdisjoint(("thinking", "thinking_off")):
            return True
        if kind in THINKING_OFF:
            return bool(kind == (request.profile.thinking_off or "disabled"))
        return (kind == "adaptive") == (form == "adaptive")

    def _takes_effort(self, effort: object) -> bool:
        rules = self._target.rules
        if "reasoning" in rules.refused_options or (self._request.profile.thinking == "budget" and not self._is_named):
            return False
        return effort not in EFFORTS or effort in rules.allowed.get("reasoning", EFFORTS)

    def _keep_logprobs(self) -> None:
        if "logprobs" in self._options:
            self._as_rendered("top_logprobs")
            self._as_rendered("logprobs")
        if self._wire == RESPONSES and isinstance(included := self._written.get("include"), list):
            kept = [each for each in included if each != INCLUDED or self._request.logprobs is not None]
            self._written["include"] = kept + [each for each in self._body.get("include", ()) if each not in kept]
