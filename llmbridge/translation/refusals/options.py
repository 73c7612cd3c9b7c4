"""Repairs for a refusal that names an option, or a field of the body."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from ...adapters.errors import stated_sizes
from ...adapters.fields import inner
from ...catalog.rules import (
    EFFORTS,
    SAMPLING,
    AllowValues,
    ClampOption,
    DropField,
    DropOption,
    DropVendorField,
    LimitOutput,
    LimitTotalTokens,
    ReasoningOff,
    RenameField,
    SetProfileField,
)
from ...values.base import CHAT
from ..request.parameters import LEAST_ROOM
from .reading import Refusal, Repair
from .vocabulary import (
    BLANK,
    EXCLUSIVE,
    OUTPUT_FORMAT,
    REASONING,
    TOOL_CHOICE,
    TOOLS,
    UNKNOWN,
    UNSUPPORTED,
    any_of,
    spelled,
)

# The names that any wire has for an option. A gateway's error may use its upstream's.
SPELLINGS = {name: (name,) for name in SAMPLING} | {
    "seed": ("seed", "random_seed"),
    "stop": ("stop", "stop_sequences", "stop_sequence", "stop_words"),
    "n": ("n", "candidate_count", "multiple_candidates", "one_candidate"),
    "logprobs": ("log_probs", "top_logprobs", "response_logprobs"),
    "parallel_tool_calls": ("parallel_tool_calls", "disable_parallel_tool_use"),
}
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "max_gen_len", "num_predict")
_LIMIT_IN_WORDS = any_of(
    "(maximum|max) (number of )?((output|completion) )?tokens?", "(output|completion) tokens?( limit)?"
)
_WINDOW = any_of("context", "max_model_len", "max_total_tokens", "input.{0,12}tokens")
# Of the numbers in an overflow, the prompt's is the one that is labelled so, or to which the limit is added.
_PROMPT_SIZE = r"\b(\d{1,12})(?= \+ \d| \W?(?:input|prompt)s?\W? tokens)"
_RANGE = any_of(
    *("between", "range", "than", "at (most|least)", "[<>≤≥]", "maximum", "minimum", "exceed", "above", "below"),
    *("(less|greater) or equal", "up to", "too (large|high|big|small|low)"),
    r"\d, ?(\d+(\.\d+)?|\+?inf\w*)[\])]",  # an interval
)
_TOO_LOW = any_of("too (small|low)", "below (the )?min", "at least", ">=", "≥", "(?<!not )be greater", "positive")
_LOWER_BOUND = any_of("least", "min", "great", "low", "small", "range", "between", ">", "≥")
_TOO_HIGH = any_of("large", "high", "big", "exceed")
_INVALID = any_of("invalid", "not valid", "illegal", "非法")
_STREAM = any_of("stream(ing|ed)?", r"\w{0,20}responsestream", "conversestream")
_ALWAYS_REASONS = any_of("disabl", "mandatory", "minimal", "turned off", "always", "only works")
_SEEDS = (0, 2**31 - 1)  # which every server that has a seed takes
_COUNTS = ("top_k", "n", "logprobs", "max_tokens")
_FLOAT_STEP = 0.01  # inside a bound that is itself excluded
_COMMON_LIMITS = (8192, 4096)  # for a server that refuses the limit and states none

# Fields that hold the call itself, or that have a repair of their own.
_NEVER_DROPPED = {
    *("model", "messages", "input", "contents", "system", "systemInstruction", "instructions", "tools"),
    *("toolConfig", "tool_choice", "functions", "stream", "response_format", "format", "text", "outputConfig"),
    *("output_config", "reasoning", "reasoning_effort", "effort", "thinking", "think", "type", "budget_tokens"),
    *("thinkingConfig", "thinkingLevel", "thinkingBudget", "generationConfig", "inferenceConfig", "options"),
    *("cache_control", "additionalModelRequestFields", "responseMimeType", "responseJsonSchema"),
    *("previous_response_id", "conversation", "prompt", "container", "truncate", "shift", "web_search_options"),
    *("search_settings",),
}
_HOLD_SETTINGS = ("generationConfig", "thinkingConfig", "reasoning", "thinking", "text", "stream_options")
_GUARDS = r"(?i)safety|guardrail|moderation|provider|data_?collection|zdr|geo|region|retention"
# Without these, the model gets the same question and the caller the same answer.
_HARMLESS = ("stream_options", "include_usage", "include", "summary", "display", "includeThoughts", "detail")
_INNER_PATHS = ("messages.*.content.*.is_error", "input.*.content.*.detail", "messages.*.content.*.image_url.detail")


def for_fields(refusal: Refusal) -> Iterator[Repair]:
    """A field that no option stands for: one that llmbridge adds, that an SDK passed on, or a vendor's own."""
    named = [path for path in _optional_paths(refusal.body) if refusal.names(path.rpartition(".")[2])]
    if not refusal.says(UNSUPPORTED) or refusal.blames(OUTPUT_FORMAT, TOOL_CHOICE, TOOLS, _STREAM):
        # Then it is the switch's value that is refused, alone or beside something else.
        named = [path for path in named if path != "enable_thinking"]
    if refusal.blames("reasoning summar(y|ies)"):
        named.append("reasoning.summary")
    if refusal.blames("encrypted[_ ]content") and refusal.says(UNSUPPORTED):
        named.append("include")
    if refusal.says(UNKNOWN):
        named += [path for path in _INNER_PATHS if refusal.names(path.rpartition(".")[2])]
    yield tuple(DropField(path, lossy=path.rpartition(".")[2] not in _HARMLESS) for path in dict.fromkeys(named))
    if refusal.says(UNSUPPORTED):
        yield tuple(DropVendorField(name) for name in _vendor_fields(refusal) if refusal.names(name))


def _optional_paths(fields: dict[str, Any], prefix: str = "") -> Iterator[str]:
    of_options = {name.replace("_", "") for names in (*SPELLINGS.values(), _LIMITS) for name in names}
    for name, value in fields.items():
        is_option = name.lower().replace("_", "") in of_options
        if not (is_option or name in _NEVER_DROPPED or re.search(_GUARDS, name) or re.search(r"[.*]|^$", name)):
            yield prefix + name
        if name in _HOLD_SETTINGS and isinstance(value, dict):
            yield from _optional_paths(value, f"{prefix}{name}.")


def _vendor_fields(refusal: Refusal) -> list[str]:
    request = refusal.request
    holders = [*request.tools, *request.messages, *(part for message in request.messages for part in message.parts)]
    names = {name for each in holders if (native := getattr(each, "native", None)) for name in native.fields}
    own = {"type", "name", "id", "function", "description", "parameters", "input_schema", "content", "text", "strict"}
    return sorted(names - own - {"thinking", "signature", "data", "summary", "encrypted_content", "cache_control"})


def for_cache(refusal: Refusal) -> Iterator[Repair]:
    if not refusal.blames(spelled("cache_control", "cache_points?"), "caching"):
        return
    if not refusal.located and refusal.says(UNKNOWN):  # the marks on blocks may be known all the same
        yield (DropField("cache_control"),)
    yield DropOption("cache"), DropVendorField("cache_control")


def for_sampling(refusal: Refusal) -> Iterator[Repair]:
    request = refusal.request
    sent = request.settings | {"logprobs": request.logprobs, "parallel_tool_calls": request.parallel_tool_calls}
    named = [name for name, spellings in SPELLINGS.items() if sent.get(name) is not None and refusal.names(*spellings)]
    if refusal.blames("penalty|penalties") and not any("penalty" in name for name in named):
        named += [name for name in sent if "penalty" in name]
    if {"temperature", "top_p"} <= set(named) and refusal.says(EXCLUSIVE):
        yield (DropOption("top_p", "with_temperature"),)
    if {"presence_penalty", "frequency_penalty"} <= set(named) and refusal.says(EXCLUSIVE):
        yield (DropOption("frequency_penalty", "with_presence_penalty"),)
    if sent.get("temperature") == 0 and refusal.says("greedy"):
        yield tuple(DropOption(name, "greedy") for name in named if name not in ("temperature", "parallel_tool_calls"))
    if refusal.param in named and len(named) > 1:
        named = [refusal.param]
    # Of several, the others are the condition under which one must have another value.
    subjects = [name for name in named if len(named) == 1 or refusal.says(rf"{spelled(name)}\W? (must|should) be")]
    if len(subjects) == 1:
        yield from _for_value(refusal, subjects[0], sent[subjects[0]])
    conditional = [name for name in named if name != "parallel_tool_calls"]
    if refusal.blames(REASONING) and request.reasons:
        yield tuple(DropOption(name, "reasoning") for name in conditional)
    elif refusal.blames(TOOLS):
        yield tuple(
            DropOption(name, "tool_stream" if refusal.blames(_STREAM) else "with_tools") for name in conditional
        )
    yield tuple(map(DropOption, named))


def _for_value(refusal: Refusal, name: str, value: Any) -> Iterator[Repair]:
    """The option is taken, but not at this value."""
    if name == "stop":
        if refusal.says(BLANK):
            yield (DropOption("stop", "blank"),)
        if counts := [int(each) for each in refusal.numbers if 0 < each < len(value)]:
            yield (ClampOption("stop", max(counts)),)
    elif name == "seed":
        if not refusal.says(UNSUPPORTED):
            yield (DropOption(name, unless_within=_SEEDS),)
    elif name == "parallel_tool_calls":
        return
    elif refusal.says(_RANGE):
        bounds = sorted(set(refusal.numbers) - {value})
        if bounds and name != "max_tokens" and refusal.blames(REASONING) and refusal.request.reasons:
            within = (bounds[0], math.inf) if value < bounds[0] else (-math.inf, bounds[-1])
            yield (DropOption(name, "reasoning", within),)
        yield from _into_range(refusal, name, value)
    elif refusal.says("only|must") and len(taken := set(refusal.numbers) - {value}) == 1:
        if refusal.blames(REASONING) and refusal.request.reasons:
            yield (DropOption(name, "reasoning", (min(taken), max(taken))),)
        yield (DropOption(name, unless_within=(min(taken), max(taken))),)


def _into_range(refusal: Refusal, name: Any, value: float) -> Iterator[Repair]:
    """The value that was sent shows which of the stated bounds it broke."""
    step = 1 if name in _COUNTS else _FLOAT_STEP
    is_on_a_bound = refusal.excludes_lower(value) or refusal.excludes_upper(value)
    bounds = [each for each in refusal.numbers if each != value or is_on_a_bound]
    if name in _COUNTS:
        bounds = [int(each) for each in bounds if each >= 0]
    has_lower_bound = refusal.says(_LOWER_BOUND) and (refusal.says(_TOO_LOW) or len(set(bounds)) > 1)
    if bounds and value <= min(bounds) and (has_lower_bound or refusal.excludes_lower(value)):
        least = min(bounds) + step * refusal.excludes_lower(min(bounds))
        if "penalty" in name and value == 0:  # it asks for none, and such a server's neutral value may be 1
            yield (DropOption(name, unless_within=(least, math.inf)),)
        yield (ClampOption(name, least=least),)
    elif lower := [each for each in bounds if each <= value]:
        most = max(lower) - step * refusal.excludes_upper(max(lower))
        if most > 0 or name != "max_tokens":
            yield (ClampOption(name, most),)


def for_quoted_value(refusal: Refusal) -> Iterator[Repair]:
    """An option for which a gateway's upstream has a name of its own is known by the value that is quoted."""
    if refusal.param or not refusal.says(_RANGE) or refusal.says(_WINDOW) or refusal.located:
        return
    if refusal.names(*_LIMITS, *(name for names in SPELLINGS.values() for name in names)):
        return
    settings = refusal.request.settings
    sent = {name: value for name, value in settings.items() if name not in ("stop", "seed", "n")}
    if "stop" in settings and refusal.says("item|array") and not refusal.blames(TOOLS, "messages?"):
        sent["stop"] = len(settings["stop"])
    quoted = [name for name, value in sent.items() if value in refusal.numbers]
    if len(quoted) == 1 and len(set(refusal.numbers)) > 1:
        yield from _for_value(refusal, quoted[0], settings[quoted[0]])


def for_limit(refusal: Refusal) -> Iterator[Repair]:
    asked = refusal.request.settings.get("max_tokens")
    if asked is None:
        return
    if refusal.error.error_type == "context_length" or (asked in refusal.numbers and refusal.says(_WINDOW)):
        yield from _for_window(refusal, asked)
    elif not (refusal.names(*_LIMITS) or refusal.blames(_LIMIT_IN_WORDS)) or refusal.says("budget"):
        return
    elif refusal.says(_RANGE) or (refusal.numbers and not refusal.says(UNSUPPORTED)):
        yield from _into_range(refusal, "max_tokens", asked)
        if not set(refusal.numbers) - {asked} and refusal.says(_TOO_HIGH):
            yield from ((ClampOption("max_tokens", most),) for most in _COMMON_LIMITS)
    elif refusal.says(UNSUPPORTED):
        for old, new in (_LIMITS[:2], _LIMITS[1::-1]):
            if old in refusal.body and refusal.rendered.target.protocol == CHAT:
                yield (RenameField(old, new),)
        yield (DropOption("max_tokens"),)
    elif refusal.says(_INVALID):
        yield from ((ClampOption("max_tokens", most),) for most in _COMMON_LIMITS)


def _for_window(refusal: Refusal, asked: int) -> Iterator[Repair]:
    """The prompt fits the window, but not beside a reply as long as the limit allows."""
    numbers = {int(each) for each in refusal.numbers}
    if asked not in numbers:
        return
    numbers -= {asked, *(each + asked for each in numbers)}
    labelled = {int(each) for each in re.findall(_PROMPT_SIZE, refusal.text)}
    stated = stated_sizes(refusal.error)[0]
    window = stated if stated in numbers - labelled else max(numbers - labelled or numbers, default=0)
    estimate = refusal.rendered.estimate()
    prompts = [each for each in numbers if window - asked < each != window and each > 0]
    prompt = max(prompts) if prompts else int(2 * estimate) + 64
    if window - prompt >= max(1, LEAST_ROOM * window):
        yield (LimitTotalTokens(window, prompt, estimate),)


def for_stream(refusal: Refusal) -> Iterator[Repair]:
    is_refused = refusal.says(UNSUPPORTED, "verif", "cannot", "can't", "disabled", "must be false")
    if refusal.request.stream and is_refused and refusal.blames(_STREAM):
        if refusal.blames(TOOLS):
            yield (LimitOutput("tool_stream"),)
        if refusal.says("format|json|structured|schema"):
            yield (LimitOutput("output_stream"),)
        yield (LimitOutput("stream"),)


def for_reasoning(refusal: Refusal) -> Iterator[Repair]:
    request = refusal.request
    written = inner(refusal.body, "output_config").get("effort")  # an SDK's effort with no thinking goes as written
    level = request.reasoning or next((each for each in EFFORTS if each == written), None)
    named = [each for each in EFFORTS if refusal.says(rf"(?<![\w-]){each}(?![\w-])")]
    lists_levels = level in named and len(named) > 2 and not refusal.says("detail|verbosity|resolution")
    if not (refusal.blames(REASONING) or lists_levels):
        return
    if refusal.blames(TOOLS) and request.tools and (request.reasons or refusal.says(r"\bnone\b")):
        yield ReasoningOff("with_tools"), SetProfileField("reasons_by_default", True)
    if level is None:
        return
    if refusal.says("non-?stream", "only.{0,30}(?<!up)stream"):
        yield (ReasoningOff("not_streamed"),)
    if refusal.says("adaptive"):
        yield (SetProfileField("thinking", "budget" if request.profile.thinking == "adaptive" else "adaptive"),)
    if any(each not in (level, "none") for each in named):
        yield (AllowValues("reasoning", [each for each in named if each != level]),)
    elif level in named or (level == "none" and (refusal.says(_ALWAYS_REASONS) or not refusal.says(UNSUPPORTED))):
        if level != "none" and refusal.repeats:  # it refuses one level after another
            yield (DropOption("reasoning", "reasoning"),)
        yield (AllowValues("reasoning", [each for each in EFFORTS if each != level]),)
    elif refusal.blames("effort|output_config") and "thinking" in refusal.body:
        yield (SetProfileField("thinking", "budget"),)
    elif refusal.says("budget") and not refusal.says(UNSUPPORTED) and level not in EFFORTS[:2]:
        # Several levels may come to the same budget, and those that change nothing cost no attempt.
        yield from ((AllowValues("reasoning", EFFORTS[:end]),) for end in range(EFFORTS.index(level), 1, -1))
    if named and level != "none":  # it can be turned off, and only the levels are refused
        yield (DropOption("reasoning", "reasoning"),)
    yield (DropOption("reasoning"),)
