"""What each family of models takes through Bedrock's Converse, which is often less than at its maker's own API."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

from .models import identify
from .profiles import ModelProfile
from .record import FrozenRecord
from .rules import RequireHistory, Rule

_SOURCE = "botocore 1.45.8, pydantic-ai 2.82.0; read 2026-12-26"
_TO_HIGH = ("low", "medium", "high")
_SAMPLING = ("temperature", "top_p", "stop")


class ConverseFamily(FrozenRecord):
    """What one family of models takes through Converse.

    The defaults suit a model that we know nothing about. A path is dotted, below `additionalModelRequestFields`.
    """

    name: str = ""
    profile: ModelProfile = ModelProfile()  # laid over the model's own
    rules: tuple[Rule, ...] = ()
    is_anthropic: bool = False  # reasons, signs and marks caches as on Anthropic's wire
    media: Collection[str] = ("image", "document")
    media_in_results: Collection[str] = ("image",)
    reads_s3: bool = False
    json_results: bool = False
    result_status: bool = True
    effort_path: str = "reasoning_effort"
    reasoning_on_fields: Mapping[str, Any] | None = None  # sent with a level
    takes_back: Literal["no_reasoning", "signed_reasoning", "any_reasoning"] = "no_reasoning"
    top_k_path: str | None = None
    cache_lifetimes: Collection[str] = ()
    search_tool: str | None = None  # the name of its system tool for web search


def _profile(**changes: Any) -> ModelProfile:
    """Converse gives a model only what is named here."""
    least = ModelProfile(
        source=_SOURCE, efforts=(), forced_tool="never", schema_output="prompt", strict_tools=False, prefill=False
    )
    return least.replace(**changes)


_FORCED: dict[str, Any] = {"forced_tool": "always"}
_SCHEMAS: dict[str, Any] = {"schema_output": "native", "strict_tools": True}
_NO_STOP: dict[str, Any] = {"refuses": ("stop",)}
_ON_OR_OFF: dict[str, Any] = {"efforts": ("none", "high"), "reasons_by_default": False}
_TEXT_ONLY = ("document",)
_LONE_RESULTS = (RequireHistory("assistant_after_results"),)  # nothing else may be in a turn with results

_CLAUDE = ConverseFamily(
    name="claude",
    is_anthropic=True,
    media_in_results=("image", "document"),
    takes_back="signed_reasoning",
    top_k_path="top_k",
    cache_lifetimes=("5m", "1h"),
)
_CLAUDE_WITHOUT_SCHEMAS = _CLAUDE.replace(profile=ModelProfile(schema_output="prompt", strict_tools=False))
_NOVA = ConverseFamily(
    name="nova",
    profile=_profile(**_FORCED, prefill=True),
    media=("image", "document", "video"),
    reads_s3=True,
    top_k_path="inferenceConfig.topK",
    cache_lifetimes=("5m",),
)
_NOVA_2 = _NOVA.replace(
    profile=_NOVA.profile.replace(efforts=("none", *_TO_HIGH)),
    effort_path="reasoningConfig.maxReasoningEffort",
    reasoning_on_fields={"reasoningConfig": {"type": "enabled"}},
    search_tool="nova_grounding",
)
_MISTRAL = ConverseFamily(
    name="mistral", profile=_profile(), media_in_results=("document",), rules=_LONE_RESULTS, json_results=True
)
_NEWER_MISTRAL = _MISTRAL.replace(profile=_profile(**_SCHEMAS, **_NO_STOP))
_QWEN = ConverseFamily(
    name="qwen", profile=_profile(**_SCHEMAS, **_NO_STOP, reasons_by_default=False), media_in_results=()
)
_GLM = ConverseFamily(name="glm", profile=_profile(**_FORCED, **_SCHEMAS, **_NO_STOP, **_ON_OR_OFF))
_WITH_SCHEMAS = _profile(**_SCHEMAS, **_NO_STOP)

# The first pattern that is found in an id decides.
_FAMILIES = {
    r"claude-(fable|mythos)": _CLAUDE_WITHOUT_SCHEMAS,
    r"claude": _CLAUDE,
    r"nova-micro": _NOVA.replace(media=_TEXT_ONLY),
    r"nova-[2-9]": _NOVA_2,
    r"nova": _NOVA,
    r"deepseek.r1": ConverseFamily(
        name="deepseek-r1", profile=_profile(reasons_by_default=True), media=_TEXT_ONLY, takes_back="any_reasoning"
    ),
    r"deepseek": ConverseFamily(
        name="deepseek", profile=_profile(**_NO_STOP, **_ON_OR_OFF, inline_refs=True), media=_TEXT_ONLY
    ),
    r"llama": ConverseFamily(
        name="llama", profile=_profile(), media_in_results=("image", "document"), rules=_LONE_RESULTS
    ),
    r"mistral-large-3|ministral-3": _NEWER_MISTRAL.replace(rules=()),
    r"magistral|voxtral": _NEWER_MISTRAL,
    r"devstral": _MISTRAL.replace(profile=_profile(**_NO_STOP)),
    r"mistral|mixtral|pixtral": _MISTRAL,
    r"qwen3-coder": _QWEN,
    r"qwen": _QWEN.replace(profile=_QWEN.profile.replace(efforts=("none", *_TO_HIGH)), effort_path="reasoning_config"),
    r"glm-(4|5(?![.-][3-9]))": _GLM,
    r"glm": _GLM.replace(profile=_GLM.profile.replace(efforts=None, reasons_by_default=None)),
    r"kimi": ConverseFamily(name="kimi", profile=_profile(**_FORCED, **_SCHEMAS, **_NO_STOP), media_in_results=()),
    r"gpt-oss": ConverseFamily(
        name="gpt-oss",
        profile=_profile(**_NO_STOP, efforts=_TO_HIGH, reasons_by_default=True, inline_refs=True),
        media=_TEXT_ONLY,
    ),
    r"gpt-": ConverseFamily(
        name="gpt",
        profile=_profile(**_FORCED, refuses=_SAMPLING, efforts=None),
        media=("image",),
        media_in_results=(),
        effort_path="reasoning.effort",
    ),
    r"grok": ConverseFamily(
        name="grok",
        profile=_profile(**_FORCED, refuses=_SAMPLING, efforts=(*_TO_HIGH, "xhigh"), reasons_by_default=True),
        effort_path="reasoning.effort",
    ),
    r"gemma-3-(12|27)b": ConverseFamily(name="gemma", profile=_WITH_SCHEMAS),
    r"gemma": ConverseFamily(name="gemma", profile=_profile(**_NO_STOP)),
    r"minimax": ConverseFamily(name="minimax", profile=_WITH_SCHEMAS),
    r"nemotron-nano": ConverseFamily(name="nemotron", profile=_WITH_SCHEMAS),
    r"palmyra": ConverseFamily(name="palmyra", profile=_profile(), rules=_LONE_RESULTS, result_status=False),
}
# Such as an ARN that hides its model. It may need its signed reasoning back, and may refuse a cache point.
UNKNOWN = ConverseFamily(profile=_profile(refuses=("cache",)), takes_back="signed_reasoning")


def family_of(model: str) -> ConverseFamily:
    name = model.lower().rpartition("/")[2]
    family = next((each for pattern, each in _FAMILIES.items() if re.search(rf"\b({pattern})", name)), UNKNOWN)
    known = identify(model) if family is _CLAUDE else None
    return _CLAUDE_WITHOUT_SCHEMAS if known and known[1] < (4, 5) else family
