"""The vocabulary in which a wire, a provider or a model says what it refuses in a request.

A rule is plain data, which can be compared, hashed and pickled. Rules add to one another, and none lifts another.
`rule_set.py` gathers them for the passes to read.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal

from ..values.errors import ConfigurationError, did_you_mean
from .record import FrozenRecord

if TYPE_CHECKING:
    from ..schema.dialect import SchemaRepair

EFFORTS = ("none", "low", "medium", "high", "xhigh", "max")
SAMPLING = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed", "stop", "n")
OPTIONS = (*SAMPLING, "logprobs", "max_tokens", "reasoning", "parallel_tool_calls", "cache", "web_search", "citations")
_TYPES: dict[str, tuple[type, ...]] = {"str": (str,), "int": (int,), "float": (int, float), "bool": (bool,)}


class Rule(FrozenRecord):
    """One thing that a target refuses or needs. Its fields may be given by position."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._positional = cls.__match_args__ = tuple(cls.__annotations__)  # type: ignore[assignment, misc]

    if not TYPE_CHECKING:

        def __init__(self, *values: Any, **fields: Any) -> None:
            super().__init__(*values, **fields)
            given, kind = vars(self), type(self)
            for name, annotation in kind.__annotations__.items():
                if name not in given:
                    if not hasattr(kind, name):
                        raise TypeError(f"{kind.__name__}() needs {name}")
                elif type(given[name]).__name__ != annotation:
                    given[name] = self._checked(name, annotation, given[name])
            if fault := self._fault():
                raise ConfigurationError(f"{self!r}: {fault}")

    def _checked(self, name: str, annotation: str, value: Any) -> Any:
        """The value if it fits the field's annotation, with a collection as a tuple."""
        kind = annotation.removesuffix(" | None")
        if kind == "Any" or (value is None and kind != annotation) or type(value) in _TYPES.get(kind, ()):
            return value
        if kind.startswith("Literal") and type(value) is str and repr(value) in kind:
            return value
        if kind.startswith(("Collection", "tuple")) and isinstance(value, Collection) and not isinstance(value, str):
            return tuple(value) if isinstance(value, tuple | list) else tuple(sorted(value))
        wanted = f"one of {kind[8:-1]}" if kind.startswith("Literal") else f"of the type {kind}"
        raise ConfigurationError(f"{type(self).__name__}'s {name} must be {wanted}; got {value!r}")

    def _fault(self) -> str | None:
        """What is wrong with fields that each have the right type."""
        return None

    def __hash__(self) -> int:
        # A field may hold a dict, so only the texts count.
        return hash((type(self), *[each for name in self._positional if type(each := getattr(self, name)) is str]))

    def __repr__(self) -> str:
        given = (f"{name}={getattr(self, name)!r}" for name in self._positional if name in vars(self))
        return f"{type(self).__name__}({', '.join(given)})"


class DropOption(Rule):
    """An option is not sent, unless its value is within the range.

    `greedy` means at a temperature of 0. With `blank`, only blank stop sequences go.
    """

    name: str
    when: Literal[
        "always",
        "reasoning",
        "with_temperature",
        "with_presence_penalty",
        "greedy",
        "with_tools",
        "tool_stream",
        "blank",
    ] = "always"
    unless_within: tuple[float, float] | None = None

    @property
    def is_conditional(self) -> bool:
        return self.when != "always" or self.unless_within is not None

    def _fault(self) -> str | None:
        known = ("stop",) if self.when == "blank" else (*SAMPLING, "logprobs") if self.is_conditional else OPTIONS
        if (self.name, self.when, self.unless_within) == ("reasoning", "reasoning", None):  # only "none" is sent
            return None
        if self.unless_within is not None and (len(self.unless_within) != 2 or self.name == "stop"):
            return "unless_within is the least and the most of a number"
        return None if self.name in known else f"the name must be one of {', '.join(known)}"


class ClampOption(Rule):
    """A larger value is lowered to `most`, and a smaller one raised to `least`. For `stop`, `most` counts sequences."""

    name: Literal[
        "max_tokens", "temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "stop", "n", "logprobs"
    ]
    most: float | None = None
    least: float | None = None

    def _fault(self) -> str | None:
        bounds = [bound for bound in (self.most, self.least) if bound is not None]
        is_count = self.name in ("max_tokens", "top_k", "stop", "n", "logprobs")
        if is_count and any(type(bound) is not int or bound < 0 for bound in bounds):
            return "most must be a whole number, as must least"
        if len(bounds) == 2 and bounds[0] < bounds[1]:
            return "most is below least"
        return None if bounds else "it needs most or least"


class LimitTotalTokens(Rule):
    """A prompt and `max_tokens` must fit the window together. One that we put at `estimate` had `prompt` tokens."""

    window: int
    prompt: int
    estimate: float


class AllowValues(Rule):
    """Only these reasoning levels, media types of images, or names of vendor fields are sent."""

    name: Literal["reasoning", "image_type", "vendor_field"]
    values: Collection[str]

    def _fault(self) -> str | None:
        return misspelling(self.values, EFFORTS) if self.name == "reasoning" else None


class RenameField(Rule):
    """A field of the body moves to another dotted path. A `quiet` rule makes no adjustment."""

    old: str
    new: str
    quiet: bool = False

    def _fault(self) -> str | None:
        return "a path needs a name at each step" if {"", "*"} & {*self.old.split("."), *self.new.split(".")} else None


class DropField(Rule):
    """A field of the body is left out. In its dotted path, `*` stands for each item of a list."""

    path: str
    lossy: bool = True
    quiet: bool = False

    def _fault(self) -> str | None:
        steps = self.path.split(".")
        return "a path begins and ends with a name" if "" in steps or "*" in (steps[0], steps[-1]) else None


class DropVendorField(Rule):
    """A vendor's own field is left out of every message, part and tool."""

    name: str


class FillField(Rule):
    """On Chat Completions, a field is added to assistant messages (all, with calls, or final) or to a first call."""

    name: str
    value: Any
    on: Literal["assistant", "calls", "first_call", "prefill"] = "assistant"


class SystemMessages(Rule):
    """Where a system message may stand; any other goes as user text. `no_developer` sends that role as `system`."""

    mode: Literal["no_developer", "before_reply", "leading", "single", "none"]


class RefusePart(Rule):
    """A kind of part is not sent: `file`, `reasoning`, `remote_image`, `remote_file`, or a type of Chat Completions."""

    kind: str


class RefuseContent(Rule):
    """Certain attachments, the vendor state of certain turns, or their thinking's binding. It is only ever learned.

    They are left out only of a history that holds them all, and those of `beside` too.
    """

    kind: Literal["attachment", "state", "binding"]
    fingerprints: Collection[str]
    beside: Collection[str] = ()


class LimitToolChoice(Rule):
    """The model cannot be made to call a tool, or the server ignores a choice's name, or any, or refuses the field.

    Under `required_unnamed`, it can be made to call only a tool that the choice names.
    """

    mode: Literal["required", "required_unnamed", "named", "any", "field"]
    when: Literal["always", "reasoning"] = "always"


class ReasoningOff(Rule):
    """Reasoning is turned off in a request with tools, or in one that is not streamed."""

    when: Literal["with_tools", "not_streamed"]


class LimitOutput(Rule):
    """The target lacks a way to shape its output. Without `reads_schema`, the prompt also tells it the schema."""

    feature: Literal[
        "native_schema",
        "reads_schema",
        "schema_with_tools",
        "json_mode",
        "strict_tools",
        "refs",
        "tool_calls",
        "stream",
        "tool_stream",
        "output_stream",
    ]


class RequireHistory(Rule):
    """The history is repaired until it has this shape."""

    shape: Literal[
        "user_first",
        "no_call_first",
        "alternating",
        "assistant_after_results",
        "no_prefill",
        "no_empty_assistant",
        "no_empty_text",
        "no_blank_text",
        "valid_arguments",
        "unique_call_ids",
        "no_speaker_names",
        "one_word_names",
        "only_user_names",
        "single_calls",
        "calls_as_text",
        "string_content",
    ]


class LimitCallIds(Rule):
    """A call's id matches `pattern` in at most this many characters or, if `exact`, is so many letters and digits."""

    length: int
    exact: bool = False
    pattern: str | None = None

    def _fault(self) -> str | None:
        return None if self.length > 0 else "the length must be above 0"


class LimitToolNames(Rule):
    """A tool's name is rewritten unless the whole of it matches this regular expression."""

    pattern: str


class LimitSchema(Rule):
    """Schemas are rewritten, or keywords move into the description. `schema/dialect.py` explains the fields."""

    on: Literal["tools", "output", "both"]
    repairs: tuple[SchemaRepair, ...] = ()
    refused: Collection[str] = ()
    refused_when_strict: Collection[str] = ()
    refused_patterns: str | None = None
    refused_formats: Collection[str] = ()
    max_count: int | None = None
    max_number: int | None = None
    unread: Collection[str] = ()
    recursion: Literal["none"] | None = None


class SetProfileField(Rule):
    """Corrects a field of the profile that is no limit, but a fact of the model or its way to spell something."""

    name: Literal["context_window", "reasons_by_default", "thinking", "thinking_off", "think_tags", "opt_in_cache"]
    value: Any


def misspelling(names: Collection[object], known: Collection[str]) -> str | None:
    """What is wrong with a name that is nearly a known one. Any other may be a vendor's own, which is never sent."""
    for name in names:
        if name not in known and (advice := did_you_mean(str(name).lower(), known, cutoff=0.85)):
            return f"{name!r} is unknown.{advice}"
    return None


def as_rules(given: Any) -> tuple[Rule, ...]:
    if isinstance(given, tuple | list) and all(isinstance(rule, Rule) for rule in given):
        return tuple(given)
    raise ConfigurationError(f"rules must be a list of rules, such as [DropOption('seed')]; got {given!r}")
