"""What a model family takes and refuses."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ..values.errors import ConfigurationError
from .record import FrozenRecord
from .rules import EFFORTS, OPTIONS, Rule, as_rules, misspelling

if TYPE_CHECKING:
    from ..values.pricing import Price

Permission = Literal["always", "without_reasoning", "never"]


class ModelProfile(FrozenRecord):
    """The parameter template of a model family. A field left at None sets no rule."""

    context_window: int | None = None
    """Input tokens. `on_overflow="compact"` acts at 80% of it; no request is refused by it. Ollama is sent yours."""
    max_output_tokens: int | None = None
    """A larger `max_tokens` is clamped to it, unless it comes from [the generated table](providers.md#limits)."""
    price: Price | None = None
    """What the model costs, in place of its list price."""
    defaults: Mapping[str, Any] | None = None
    """Call options that apply unless the client or the call gives its own."""
    protocol: str | None = None
    """The wire to use, at a provider that has several."""
    max_tokens_field: str | None = None
    """The name of the output limit on Chat; `max_tokens` if unset."""
    refuses: Collection[str] | None = None
    """Options that the model rejects or ignores, and `web_search` if it cannot search on a wire that can."""
    while_reasoning: Mapping[str, tuple[float, float] | None] | None = None
    """Options that are limited while reasoning is on: the range that is left, or None."""
    one_sampler: bool | None = None
    """Takes `temperature` or `top_p`, not both."""
    max_temperature: float | None = None
    """A higher `temperature` is clamped to it; the wire's own limit if unset."""
    max_stop_sequences: int | None = None
    """Those beyond it are dropped."""
    efforts: Collection[str] | None = None
    """The reasoning levels; with "none" if reasoning can be off, and empty for a model that does not reason."""
    effort_names: Mapping[str, str] | None = None
    """Its own words for reasoning levels, on Chat Completions."""
    top_effort_on_chat: str | None = None
    """The highest reasoning level on Chat Completions."""
    reasons_by_default: bool | None = None
    """Reasons unless it is told not to."""
    reasons_only_in_streams: bool | None = None
    """Refuses a plain request while reasoning is on."""
    thinking: Literal["adaptive", "budget", "budget_and_effort"] | None = None
    """How reasoning is asked for on Anthropic's wire; `budget` if unset."""
    thinking_off: str | None = None
    """The `thinking.type` that turns reasoning off; unset where leaving it out does."""
    think_tags: bool | None = None
    """Wants its earlier reasoning in `<think>` tags."""
    tool_choice: Literal["any_form", "unnamed", "ignored"] | None = None
    """Whether the server obeys every tool choice, ignores the name in one, or ignores it all."""
    forced_tool: Permission | None = None
    """When it can be made to call a tool: `always`, `without_reasoning` or `never`."""
    tools_on_chat: Permission | None = None
    """When it can call tools on Chat Completions, in the same words."""
    chat_search: str | None = None
    """How it searches on Chat Completions: by the field `web_search_options` or `search_settings`, or a tool's type."""
    strict_tools: bool | None = None
    """Takes strict tool schemas."""
    inline_refs: bool | None = None
    """Cannot follow `$ref` in a schema."""
    schema_output: Literal["native", "native_and_prompt", "prompt"] | None = None
    """How structured output is asked for."""
    schema_with_tools: bool | None = None
    """Takes an output schema and tools in one request."""
    json_mode: bool | None = None
    """Has a mode for any JSON."""
    system_role: bool | None = None
    """Takes a system message in mid-conversation on Anthropic's wire."""
    one_system_message: bool | None = None
    """Its chat template takes a single system message, at the start."""
    image_types: Collection[str] | None = None
    """The media types of the images that it reads, where they are fewer than the wire's."""
    prefill: bool | None = None
    """Takes a final assistant turn."""
    opt_in_cache: bool | None = None
    """Caches prompts only when asked."""
    rules: Sequence[Rule] | None = None
    """[Rules](#rules) that add to the built-in ones, whereas each other field replaces its built-in value."""
    source: str | None = None
    """Where the rules come from, and when they were read."""

    if not TYPE_CHECKING:

        def __init__(self, **fields: Any) -> None:
            for name, value in fields.items():
                if value is not None:
                    _check(name, value)
            if fields.get("rules") is not None:
                fields["rules"] = as_rules(fields["rules"])
            super().__init__(**fields)

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def overridden_by(self, other: ModelProfile | None) -> ModelProfile:
        if other is None:
            return self
        changes = other._given()
        if self.rules and other.rules is not None:
            changes["rules"] = tuple(dict.fromkeys((*self.rules, *other.rules)))
        return self.replace(**changes)

    def __repr__(self) -> str:
        return f"ModelProfile({', '.join(f'{name}={value!r}' for name, value in self._given().items())})"


_KINDS = {
    name: annotation.removesuffix(" | None").replace("Permission", str(Permission).removeprefix("typing."))
    for name, annotation in ModelProfile.__annotations__.items()
}
_KNOWN_NAMES = {"refuses": OPTIONS, "while_reasoning": OPTIONS, "efforts": EFFORTS, "effort_names": EFFORTS}


def _check(name: str, value: Any) -> None:
    """Refuse a value that would set no rule, or the opposite one, in silence."""
    kind = _KINDS.get(name, "")
    if kind == "bool":
        wanted = None if value in (True, False) else "True or False"
    elif kind == "int":
        wanted = None if type(value) is int and value >= 0 else "a whole number"
    elif kind.startswith("Literal"):
        wanted = None if type(value) is str and repr(value) in kind else f"one of {kind[8:-1]}"
    elif kind == "Price":
        wanted = None if hasattr(value, "cache_read") else "a Price(input, output)"
    elif name in _KNOWN_NAMES:
        wanted = None if isinstance(value, Collection) else "a collection of names"
        if not wanted and (fault := misspelling((value,) if type(value) is str else value, _KNOWN_NAMES[name])):
            raise ConfigurationError(f"{name}: {fault}")
    else:
        return
    if wanted:
        raise ConfigurationError(f"{name} must be {wanted}; got {value!r}")
