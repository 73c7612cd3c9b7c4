"""What each vendor needs of schemas beyond its wire's rules, for the presets' rows to list.

The sources were read on 2026-12-26. One such as `owner/name#12` is a GitHub issue or pull request. Anthropic and Gemini
need only the spelling of draft 2020-12, which every vendor gets (Dokploy/mcp#74; moonrepo/moon#2396; google-genai).
"""

from __future__ import annotations

from .profiles import ModelProfile
from .rules import LimitSchema, LimitToolNames

_UNICODE_CLASS = r"\\[pP]\{"
_UNANCHORED = r"\A(?!\^)|(?<!\$)\Z"
LOOKAROUND = r"\(\?<?[=!]"
PORTABLE_TOOL_NAMES = LimitToolNames(r"[A-Za-z][A-Za-z0-9_-]{0,63}")  # what every known server takes

# bnb-chain/bnbchain-mcp#68; spacelift-io/spacectl#402; router-for-me/CLIProxyAPI#5677
OPENAI = (LimitSchema("both", ("root_properties", "array_items"), refused_patterns=_UNICODE_CLASS),)

# end-4/dots-hyprland#3640; esengine/DeepSeek-Reasonix#4086
DEEPSEEK = (LimitSchema("tools", ("root_properties", "typed_root")),)

# console.groq.com/docs/structured-outputs; usestrix/strix#1088
GROQ = (LimitSchema("tools", ("listed_required",)),)

# BerriAI/litellm#13389; langchain-ai/langchain#29604; agno-agi/agno#2501
MISTRAL = (LimitSchema("both", ("no_identifiers",)), LimitSchema("output", refused=("format",)))

# docs.fireworks.ai/structured-responses/structured-response-formatting; earendil-works/pi#5352
FIREWORKS = (LimitSchema("tools", ("complete_branches",)),)

# docs.x.ai/developers/model-capabilities/text/structured-outputs; tailcallhq/forgecode#2809
# A pattern there must match the whole string, so one without anchors would change its meaning.
XAI = (
    LimitSchema(
        "both",
        ("object_schemas", "plain_enums", "open_objects"),
        refused=("minContains", "maxContains"),
        refused_patterns=rf"{_UNICODE_CLASS}|{_UNANCHORED}|{LOOKAROUND}|\\[bB1-9]",
        recursion="none",
    ),
)

# inference-docs.cerebras.ai/capabilities/structured-outputs; musistudio/claude-code-router#708
CEREBRAS = (
    LimitSchema("both", refused_when_strict=("minItems", "maxItems")),
    LimitSchema("tools", ("object_schemas",)),
)

# MoonshotAI/walle, docs/mfjs-spec.zh.md; MoonshotAI/kimi-cli#2061 and #2531; vercel/ai#18921; can1357/oh-my-pi#5952;
# NousResearch/hermes-agent, agent/moonshot_schema.py
MOONSHOT = (
    LimitSchema(
        "both",
        (
            *("root_properties", "typed_root", "object_schemas", "listed_required", "complete_branches"),
            *("typed_values", "plain_enums", "no_nullable", "bare_refs"),
        ),
    ),
    PORTABLE_TOOL_NAMES,
)

# zai-org/feedback#593
ZAI = (LimitSchema("tools", refused_patterns=_UNICODE_CLASS),)

# llama.cpp turns a schema into a grammar. Ollama and LM Studio do that with its code.
# ggml-org/llama.cpp#26930, #26550 and #25746; containers/kubernetes-mcp-server#758; lmstudio-bug-tracker#2254
_GRAMMAR = LimitSchema(
    "both",
    ("root_properties", "typed_root"),
    refused_patterns=rf"{_UNICODE_CLASS}|{_UNANCHORED}|{LOOKAROUND}|\\[dDwWsSbB]",
    max_count=1999,
)
LLAMACPP = (_GRAMMAR,)
# The model never reads a schema that has become a grammar, and can write no tool call under it.
GRAMMAR_PROFILE = ModelProfile(schema_output="native_and_prompt", schema_with_tools=False)

# ollama/ollama#17142 and #11444; can1357/oh-my-pi#4491
_DROPPED_BY_OLLAMA = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "default", "const"),
    *("format", "pattern", "minLength", "maxLength", "minItems", "maxItems", "oneOf", "allOf", "prefixItems"),
)
OLLAMA = (
    LimitSchema("tools", ("object_schemas", "inline_refs"), unread=_DROPPED_BY_OLLAMA),
    _GRAMMAR.replace(on="output"),
)

# vllm-project/vllm#30390; noonghunna/club-3090#45
VLLM = (LimitSchema("output", refused=("propertyNames",)),)
