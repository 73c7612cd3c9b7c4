"""The built-in profiles, by family and version.

A row holds what changed since the version before it. An unlisted version takes the nearest row below, or else the
oldest. Retired models keep their rules, since gateways still serve them.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from ..values.base import RESPONSES
from .profiles import ModelProfile

Version = tuple[int, int]
Fields = dict[str, Any]  # of a ModelProfile

_OPENAI = "openai 3.76.1, pydantic-ai 2.82.0, litellm 1.114.2; read 2026-12-25"
_ANTHROPIC = "anthropic 2.25.0, Anthropic's docs, pydantic-ai 2.82.0, litellm 1.114.2; read 2026-12-25"
_GOOGLE = "Google's docs, pydantic-ai 2.82.0, litellm 1.114.2; read 2026-12-25"
_OTHERS = "pydantic-ai 2.82.0, litellm 1.114.2; read 2026-12-25"
_QWEN = "litellm#39852, ollama#17774, dify-official-plugins#2626; read 2026-12-26"

_TO_HIGH = ("low", "medium", "high")
_TO_XHIGH = (*_TO_HIGH, "xhigh")
_TO_MAX = (*_TO_XHIGH, "max")
_SAMPLING = ("temperature", "top_p", "top_k")
_PENALTIES = ("presence_penalty", "frequency_penalty")

_GPT_4: Fields = {
    "source": _OPENAI,
    "context_window": 128_000,
    "max_output_tokens": 16_384,
    "max_tokens_field": "max_completion_tokens",
    "max_stop_sequences": 4,
    "refuses": ("top_k",),
    "efforts": (),
}
_GPT_5: Fields = _GPT_4 | {
    "context_window": 272_000,
    "max_output_tokens": 128_000,
    "refuses": ("top_k", "stop", "n"),
    "while_reasoning": dict.fromkeys(("temperature", "top_p", "logprobs", *_PENALTIES)),
    "efforts": _TO_HIGH,
    "top_effort_on_chat": "xhigh",
    "reasons_by_default": True,
}
_GPT_5_6: Fields = _GPT_5 | {
    "context_window": 922_000,
    "efforts": ("none", *_TO_MAX),
    "protocol": RESPONSES,
    "tools_on_chat": "without_reasoning",
}
_ALWAYS_REASONING: Fields = {"efforts": _TO_MAX, "tools_on_chat": "never"}
_ON_RESPONSES: Fields = {"protocol": RESPONSES}
_GPT: dict[Version, Fields] = {
    (4, 0): _GPT_4,
    (4, 1): {"context_window": 1_047_576, "max_output_tokens": 32_768},
    (5, 0): _GPT_5,
    (5, 1): {"efforts": ("none", *_TO_HIGH), "reasons_by_default": False},
    (5, 2): {"efforts": ("none", *_TO_XHIGH)},
    (5, 4): _ON_RESPONSES | {"context_window": 922_000, "tools_on_chat": "without_reasoning"},
    (5, 5): {"reasons_by_default": True},
    (5, 6): _GPT_5_6,
}
_SMALL_GPT = _GPT | {(5, 4): _GPT[5, 4] | {"context_window": 272_000}}
_O_SERIES: Fields = _GPT_5 | {"context_window": 200_000, "max_output_tokens": 100_000}

_CLAUDE_4_5: Fields = {
    "source": _ANTHROPIC,
    "context_window": 200_000,
    "max_output_tokens": 64_000,
    "refuses": (),
    "one_sampler": True,
    "while_reasoning": {"temperature": (1, 1), "top_p": (0.95, 1), "top_k": None},
    "efforts": ("none", *_TO_MAX),
    "reasons_by_default": False,
    "thinking": "budget",
    "forced_tool": "without_reasoning",
    "schema_output": "native",
    "system_role": False,
    "prefill": True,
    "opt_in_cache": True,
}
_CLAUDE_4_6: Fields = _CLAUDE_4_5 | {
    "context_window": 1_000_000,
    "max_output_tokens": 128_000,
    "efforts": ("none", *_TO_HIGH, "max"),
    "thinking": "adaptive",
    "forced_tool": "always",
    "prefill": False,
}
_CLAUDE_4_7: Fields = _CLAUDE_4_6 | {"refuses": _SAMPLING, "efforts": ("none", *_TO_MAX)}
_CLAUDE_5: Fields = _CLAUDE_4_7 | {"reasons_by_default": True, "thinking_off": "disabled", "system_role": True}
_ALWAYS_THINKING: Fields = {"efforts": _TO_MAX, "thinking_off": None}
_CLAUDE_5_6: Fields = _ALWAYS_THINKING | {"forced_tool": "never", "system_role": False}  # the role is unconfirmed
_FABLE: dict[Version, Fields] = {(5, 0): _CLAUDE_5 | _ALWAYS_THINKING, (5, 1): {"forced_tool": "never"}}

_GEMINI_3: Fields = {
    "source": _GOOGLE,
    "context_window": 1_048_576,
    "max_output_tokens": 65_536,
    "max_stop_sequences": 5,
    "refuses": _PENALTIES,
    "efforts": _TO_HIGH,
    "reasons_by_default": True,
    "prefill": True,
}
_GEMINI_3_6: Fields = _GEMINI_3 | {"refuses": _SAMPLING + _PENALTIES, "prefill": False}
_GEMINI_4: Fields = _GEMINI_3_6 | {"max_output_tokens": 1_048_576}
_LITE: Fields = {"efforts": ("none", *_TO_HIGH), "reasons_by_default": False}
_DEEPSEEK: Fields = {
    "source": _OTHERS,
    "context_window": 1_000_000,
    "max_output_tokens": 393_216,
    "efforts": ("none", "low", "high", "max"),
    "reasons_by_default": True,
    "forced_tool": "without_reasoning",
}
_GROK: Fields = {
    "source": _OTHERS,
    "context_window": 1_000_000,
    "refuses": ("stop", *_PENALTIES),
    "efforts": ("none", *_TO_HIGH),
    "image_types": ("image/jpeg", "image/png", "image/webp"),
}

FAMILIES: dict[str, dict[Version, Fields]] = {
    "gpt": _GPT,
    "gpt-mini": _SMALL_GPT,
    "gpt-nano": _SMALL_GPT,
    "gpt-sol": {(5, 6): _GPT_5_6, (6, 1): _ALWAYS_REASONING},
    "gpt-astra": {(6, 0): _GPT_5_6 | _ALWAYS_REASONING},
    "gpt-rosalind": {(6, 0): _GPT_5_6 | _ALWAYS_REASONING},
    "gpt-cyber": {(5, 6): _GPT_5_6 | {"context_window": 272_000}, (6, 0): _GPT_5_6},
    "gpt-daybreak-blue": {(5, 6): _GPT_5_6},
    "gpt-daybreak-red": {(5, 6): _GPT_5_6 | {"context_window": 272_000}},
    "gpt-pro": {
        (5, 0): _GPT_5 | _ON_RESPONSES | {"efforts": ("high",), "max_output_tokens": 272_000},
        (5, 2): {"efforts": _TO_XHIGH[1:], "max_output_tokens": 128_000},
        (5, 4): {"context_window": 922_000},
    },
    "gpt-codex": {(5, 0): _GPT_5 | _ON_RESPONSES, (5, 3): {"efforts": ("none", *_TO_XHIGH)}},
    "o": {(1, 0): _O_SERIES},
    "o-pro": {(1, 0): _O_SERIES | _ON_RESPONSES},
    "o-deep-research": {(3, 0): _O_SERIES | _ON_RESPONSES},
    "claude-opus": {
        (4, 5): _CLAUDE_4_5 | {"thinking": "budget_and_effort", "efforts": ("none", *_TO_HIGH)},
        (4, 6): _CLAUDE_4_6,
        (4, 7): _CLAUDE_4_7,
        (4, 8): {"system_role": True},
        (5, 0): _CLAUDE_5,
        (5, 5): _ALWAYS_THINKING | {"forced_tool": "never"},
        (5, 6): _CLAUDE_5_6,
    },
    "claude-sonnet": {
        (4, 5): _CLAUDE_4_5,
        (4, 6): _CLAUDE_4_6,
        (5, 0): _CLAUDE_5 | {"system_role": False},  # accepted, and then ignored
        (5, 5): {"thinking_off": "between_tools", "forced_tool": "never", "system_role": True},
        (5, 6): _CLAUDE_5_6,
    },
    "claude-haiku": {(4, 5): _CLAUDE_4_5, (5, 5): _CLAUDE_5},
    "claude-fable": _FABLE,
    "claude-mythos": _FABLE,
    # Gemini 2.5 is rerouted to 3.8 Flash and 3.5 Flash-Lite, so it has their rules.
    "gemini": {(2, 5): _GEMINI_3_6, (3, 0): _GEMINI_3, (3, 6): _GEMINI_3_6, (4, 0): _GEMINI_4},
    "gemini-flash": {
        (2, 5): _GEMINI_3_6 | _LITE,
        (3, 0): _GEMINI_3 | {"efforts": ("none", *_TO_HIGH)},
        (3, 6): _GEMINI_3_6 | {"efforts": ("none", *_TO_HIGH)},
        (3, 7): _GEMINI_3_6,
    },
    "gemini-flash-lite": {(2, 5): _GEMINI_3_6 | _LITE, (3, 1): _GEMINI_3 | _LITE, (3, 5): _GEMINI_3_6 | _LITE},
    "gemini-hydrogen": {(4, 0): _GEMINI_4 | {"efforts": _TO_XHIGH}},
    "gemini-neon": {(4, 0): _GEMINI_4 | {"efforts": _TO_XHIGH}},
    "deepseek": {(3, 0): {"source": _OTHERS}, (4, 0): _DEEPSEEK},
    # Grok 3 and 4 are rerouted to 4.3. Version 4.20 came before 4.3, and is listed as 4.2.
    "grok": {
        (3, 0): _GROK,
        (4, 2): {"efforts": (), "reasons_by_default": True},
        (4, 3): _GROK,
        (4, 5): {"context_window": 500_000, "efforts": _TO_HIGH},
        (4, 7): {"efforts": _TO_XHIGH},
    },
    "grok-non-reasoning": {(4, 2): _GROK | {"refuses": _PENALTIES, "efforts": ()}},
    "grok-mini": {(3, 0): _GROK | {"context_window": None, "efforts": ("none", "low", "high")}},
    "kimi": {
        (2, 0): {"source": _OTHERS},
        (2, 5): {"context_window": 262_144, "refuses": ("temperature",), "reasons_by_default": True},
        (2, 7): {"efforts": _TO_MAX},
        (3, 0): {"context_window": 1_048_576, "efforts": ("low", "high", "max")},
    },
    "glm": {
        (4, 0): {"source": _OTHERS},
        (4, 6): {"context_window": 200_000},
        (5, 2): {"context_window": 1_000_000},
        (5, 3): {"efforts": ("low", "high", "max"), "reasons_by_default": True, "inline_refs": True},
    },
    "qwen": {(3, 0): {"source": _QWEN}, (3, 5): {"reasons_by_default": True, "one_system_message": True}},
}

# What Google asks for in place of the signature of a call that Gemini did not make.
NO_THOUGHT_SIGNATURE = "skip_thought_signature_validator"

_VERSION = r"(?P<major>\d)(?:[-.p](?P<minor>\d\d?)(?![\db]))?"
# How a line of models spells its ids, and who serves it. An id with no version is an alias of the newest.
_SPELLINGS = (
    ("gpt", "openai", r"gpt-(?P<major>\d)(?:\.(?P<minor>\d{1,3}))?\w*(?:-(?P<tier>[a-z]+))?"),
    ("gpt", "openai", r"gpt-(?P<tier>daybreak-blue|daybreak-red|rosalind)"),
    ("claude", "anthropic", rf"claude-(?P<tier>[a-z]+)-(?:{_VERSION}|latest)"),
    ("claude", "anthropic", rf"claude-{_VERSION}-(?P<tier>[a-z]+)"),
    ("gemini", "gemini", rf"gemini-(?:{_VERSION}-|(?=.*latest))(?P<tier>flash-lite|[a-z]+)"),
    ("deepseek", "deepseek", rf"deepseek-(?:v{_VERSION}|flash|reasoner)"),
    ("grok", "xai", r"grok-(?P<major>4)\.(?P<minor>2)0(?:.*(?P<tier>non-reasoning))?"),
    ("grok", "xai", rf"grok-(?:{_VERSION}(?:-(?P<tier>mini))?|latest|build-latest)"),
    ("kimi", "moonshot", rf"kimi-(?:k{_VERSION}|latest|fast-latest)"),
    ("glm", "zai", rf"glm-(?:{_VERSION}|latest)"),
    ("qwen", "dashscope", rf"qwen-?{_VERSION}"),
    ("o", "openai", r"o(?P<major>[134])(?:-(?:mini-)?(?P<tier>deep-research|[a-z]+)|$|[-:])"),
)
_NEWEST = (99, 0)
_UNKNOWN_TIER = {"claude": "claude-opus"}


def identify(model: str) -> tuple[str, Version, str] | None:
    """A model id's family, its version, and the provider that makes it."""
    name = model.strip().lower().rpartition("/")[2]
    for line, maker, spelling in _SPELLINGS:
        start = "(?:^|:)" if line == "o" else "(?<![a-z0-9])"
        if line in name and (found := re.search(start + spelling, name)):
            spelt = found.groupdict()
            family = f"{line}-{spelt.get('tier')}"
            version = (int(spelt["major"]), int(spelt.get("minor") or 0)) if spelt.get("major") else _NEWEST
            return family if family in FAMILIES else _UNKNOWN_TIER.get(line, line), version, maker
    return None


def family_profile(family: str, version: Version) -> ModelProfile:
    fields: Fields = {}
    for listed, changes in FAMILIES[family].items():
        if listed <= version or not fields:
            fields |= changes
    return ModelProfile(**fields)


@lru_cache(maxsize=256)
def model_profile(model: str) -> ModelProfile:
    known = identify(model)
    return family_profile(*known[:2]) if known else ModelProfile()


def without_geography(model: str) -> str:
    """The model's own id. Bedrock serves one model under an id for each geography."""
    return re.sub(r"^(us|us-gov|eu|apac|jp|au|ca|in|global)\.", "", model)
