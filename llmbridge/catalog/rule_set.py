"""Gathers a target's rules into one record, and spells out the fields of the rows that are shorthand for rules."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, get_args

from ..values.base import ANTHROPIC, CHAT
from ..values.errors import ConfigurationError
from .profiles import ModelProfile
from .providers import Provider, as_tuple
from .rules import (
    EFFORTS,
    OPTIONS,
    SAMPLING,
    AllowValues,
    ClampOption,
    DropField,
    DropOption,
    DropVendorField,
    FillField,
    LimitCallIds,
    LimitOutput,
    LimitSchema,
    LimitToolChoice,
    LimitToolNames,
    LimitTotalTokens,
    ReasoningOff,
    RefuseContent,
    RefusePart,
    RenameField,
    RequireHistory,
    Rule,
    SetProfileField,
    SystemMessages,
)

if TYPE_CHECKING:
    from ..schema.dialect import SchemaRules


class RuleSet:
    """All the rules of one target, in the form in which the passes look them up. Where two differ, the stricter holds.

    `call_ids` and `tool_names` are what the wire takes, which the rules narrow.
    """

    __slots__ = (
        *("_fitted_schemas", "_schemas", "allowed", "body_edits", "call_id_length", "call_ids", "conditional"),
        *("edited_fields", "fills", "history", "lacks", "most", "profile_fields", "reasoning_off", "refused_fields"),
        *("refused_options", "refused_parts", "refuses_fields", "system", "tool_choice", "tool_names"),
        *("least", "refused_content", "total_limits"),
    )

    def __init__(self, rules: Iterable[Rule], call_ids: re.Pattern[str], tool_names: re.Pattern[str]) -> None:
        self.refused_options: set[str] = set()
        self.conditional: dict[str, list[DropOption]] = {}  # by the option's name, like `most`
        self.most: dict[str, Any] = {}
        self.least: dict[str, Any] = {}
        self.total_limits: list[LimitTotalTokens] = []
        self.refused_content: list[RefuseContent] = []
        self.allowed: dict[str, set[str]] = {}
        self.body_edits: list[DropField | RenameField] = []  # in order, as one may act on another's result
        self.edited_fields: set[str] = set()  # those at the top of the body under which an edit begins
        self.refused_fields: set[str] = set()
        self.fills: dict[str, dict[str, Any]] = {}
        self.system: set[str] = set()
        self.refused_parts: set[str] = set()
        self.tool_choice: set[tuple[str, str]] = set()
        self.reasoning_off: set[str] = set()
        self.lacks: set[str] = set()
        self.history: set[str] = set()
        self.call_ids, self.tool_names = call_ids, tool_names
        self.call_id_length: int | None = None
        self.profile_fields: dict[str, Any] = {}
        self._schemas: list[LimitSchema] = []
        self._fitted_schemas: dict[str, SchemaRules] = {}
        for rule in rules:
            self._add(rule)
        self.refuses_fields = bool(self.refused_fields) or "vendor_field" in self.allowed

    def _add(self, rule: Rule) -> None:
        match rule:
            case DropVendorField(name):
                self.refused_fields.add(name)
            case DropOption(name) if rule.is_conditional:
                self.conditional.setdefault(name, []).append(rule)
            case DropOption(name):
                self.refused_options.add(name)
            case ClampOption(name, most, least):
                if most is not None:
                    self.most[name] = min(most, self.most.get(name, most))
                if least is not None:
                    self.least[name] = max(least, self.least.get(name, least))
            case AllowValues(name, values):
                self.allowed.setdefault(name, set(values)).intersection_update(values)
            case DropField(path) | RenameField(path):
                self.body_edits.append(rule)
                self.edited_fields.add(path.partition(".")[0])
            case FillField(name, value, on):
                self.fills.setdefault(on, {})[name] = value
            case SystemMessages(mode):
                self.system.add(mode)
            case RefusePart(kind):
                self.refused_parts.add(kind)
            case LimitToolChoice(mode, when):
                self.tool_choice.add((mode, when))
            case ReasoningOff(when):
                self.reasoning_off.add(when)
            case LimitOutput(feature):
                self.lacks.add(feature)
            case RequireHistory(shape):
                self.history.add(shape)
            case LimitCallIds(length, exact, pattern):
                self.call_ids = _both(self.call_ids, pattern) if pattern else self.call_ids
                self.call_ids = _both(self.call_ids, f"[A-Za-z0-9]{{{length}}}" if exact else f".{{1,{length}}}")
                self.call_id_length = min(length, self.call_id_length or length)
            case LimitToolNames(pattern):
                self.tool_names = _both(self.tool_names, pattern)
            case LimitSchema():
                self._schemas.append(rule)
            case SetProfileField(name, value):
                self.profile_fields[name] = value
            case LimitTotalTokens():
                self.total_limits.append(rule)
            case RefuseContent():
                self.refused_content.append(rule)

    def takes_field(self, name: str) -> bool:
        """Whether a message, part or tool may have this vendor field."""
        accepted = self.allowed.get("vendor_field")
        return name not in self.refused_fields and (accepted is None or name in accepted or name == "name")

    def for_schemas(self, of: str) -> SchemaRules:
        """The rules for the schemas of `tools` or of `output`. A call without either never loads their form."""
        if of not in self._fitted_schemas:
            from ..schema.dialect import SchemaRepair, SchemaRules

            rules = [rule for rule in self._schemas if rule.on in (of, "both")]
            lists: dict[str, Any] = {
                name: tuple(dict.fromkeys(item for rule in rules for item in getattr(rule, name)))
                for name in ("repairs", "refused", "refused_when_strict", "refused_formats", "unread")
            }
            if unknown := set(lists["repairs"]) - set(get_args(SchemaRepair)):
                raise ConfigurationError(f"LimitSchema has no repair {min(unknown)!r}; use {get_args(SchemaRepair)}")
            patterns = "|".join(rule.refused_patterns for rule in rules if rule.refused_patterns)
            self._fitted_schemas[of] = SchemaRules(
                refused_patterns=_compiled(patterns).pattern or None,
                max_count=min((rule.max_count for rule in rules if rule.max_count is not None), default=None),
                max_number=min((rule.max_number for rule in rules if rule.max_number is not None), default=None),
                recursion="none" if any(rule.recursion for rule in rules) else None,
                **lists,
            )
        return self._fitted_schemas[of]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ConfigurationError(f"a rule's pattern is not a regular expression ({error.msg}): {pattern!r}") from None


def _both(first: re.Pattern[str], second: str) -> re.Pattern[str]:
    return _compiled(rf"(?s)(?=(?:{second})\Z)(?:{first.pattern.removeprefix('(?s)')})")


def provider_rules(provider: Provider, protocol: str) -> Iterator[Rule]:
    """The rules that a provider's fields stand for on this wire, and then those that it lists."""
    yield from map(DropVendorField, as_tuple(provider.refused_fields))
    if provider.accepted_fields is not None:
        yield AllowValues("vendor_field", as_tuple(provider.accepted_fields))
    if provider.efforts is not None:
        yield AllowValues("reasoning", as_tuple(provider.efforts))
    if not provider.logprobs_in_tool_streams:
        yield DropOption("logprobs", "tool_stream")
    if provider.one_system_message:
        yield SystemMessages("single")
    if provider.speaker_names in ("one_word", "user_only"):
        yield RequireHistory("one_word_names" if provider.speaker_names == "one_word" else "only_user_names")
    if provider.strict_turns:
        yield from (RequireHistory("no_empty_assistant"), RequireHistory("assistant_after_results"))
    if provider.refuses_empty_turns:
        yield from (RequireHistory("no_empty_assistant"), RequireHistory("no_empty_text"))
    if provider.parses_arguments:
        yield RequireHistory("valid_arguments")
    if provider.call_id_length:
        yield from (LimitCallIds(provider.call_id_length, exact=True), RequireHistory("unique_call_ids"))
    if protocol == ANTHROPIC and not provider.fetches_files:
        yield RefusePart("remote_file")
    if protocol == CHAT:
        yield from _chat_dialect(provider)
    yield from provider.rules


def _chat_dialect(provider: Provider) -> Iterator[Rule]:
    """The edits of the body are quiet, since they change only how llmbridge spells what it writes itself."""
    if not provider.developer_role:
        yield SystemMessages("no_developer")
    yield from map(RefusePart, as_tuple(provider.refused_parts))
    if not provider.file_parts:
        yield RefusePart("file")
    if not provider.image_urls:
        yield RefusePart("remote_image")
    if not provider.stream_options:
        yield DropField("stream_options", quiet=True)
    if provider.reasoning_object:
        yield RenameField("reasoning_effort", "reasoning.effort", quiet=True)
    yield from (RenameField(old, new, quiet=True) for old, new in (provider.option_fields or {}).items())
    yield from (FillField(name, value) for name, value in (provider.assistant_fields or {}).items())
    yield from (FillField(name, value, "calls") for name, value in (provider.calling_fields or {}).items())
    yield from (FillField(name, value, "prefill") for name, value in (provider.prefill_fields or {}).items())


def profile_rules(profile: ModelProfile, protocol: str) -> Iterator[Rule]:
    """The rules that a profile's fields stand for on this wire, and then those that it lists."""
    yield from _option_rules(profile)
    if profile.tool_choice in ("unnamed", "ignored"):
        yield LimitToolChoice("named" if profile.tool_choice == "unnamed" else "any")
    if profile.forced_tool in ("never", "without_reasoning"):
        yield LimitToolChoice("required", "always" if profile.forced_tool == "never" else "reasoning")
    if profile.schema_output in ("prompt", "native_and_prompt"):
        yield LimitOutput("native_schema" if profile.schema_output == "prompt" else "reads_schema")
    for feature in ("strict_tools", "schema_with_tools", "json_mode"):
        if getattr(profile, feature) is False:
            yield LimitOutput(feature)
    if profile.inline_refs:
        yield LimitOutput("refs")
    if profile.image_types is not None:
        yield AllowValues("image_type", as_tuple(profile.image_types))
    if profile.prefill is False:
        yield RequireHistory("no_prefill")
    if profile.one_system_message:
        yield SystemMessages("single")
    if protocol == ANTHROPIC and not profile.system_role:
        yield SystemMessages("leading")
    if protocol == CHAT:
        yield from _rules_on_chat(profile)
    yield from profile.rules or ()


def _option_rules(profile: ModelProfile) -> Iterator[Rule]:
    yield from (DropOption(name) for name in as_tuple(profile.refuses) if name in OPTIONS)
    for name, bounds in (profile.while_reasoning or {}).items():
        if name in (*SAMPLING, "logprobs"):
            yield DropOption(name, "reasoning", bounds)
    if profile.one_sampler:
        yield DropOption("top_p", "with_temperature")
    if profile.max_output_tokens:
        yield ClampOption("max_tokens", profile.max_output_tokens)
    if profile.max_temperature is not None:
        yield ClampOption("temperature", profile.max_temperature)
    if profile.max_stop_sequences is not None:
        yield ClampOption("stop", profile.max_stop_sequences)
    if profile.efforts is not None:
        yield AllowValues("reasoning", as_tuple(profile.efforts))


def _rules_on_chat(profile: ModelProfile) -> Iterator[Rule]:
    if profile.max_tokens_field not in (None, "", "max_tokens"):
        yield RenameField("max_tokens", str(profile.max_tokens_field), quiet=True)
    if profile.top_effort_on_chat in EFFORTS:
        yield AllowValues("reasoning", EFFORTS[: EFFORTS.index(profile.top_effort_on_chat) + 1])
    if profile.tools_on_chat in ("never", "without_reasoning"):
        yield LimitOutput("tool_calls") if profile.tools_on_chat == "never" else ReasoningOff("with_tools")
    if profile.reasons_only_in_streams:
        yield ReasoningOff("not_streamed")
