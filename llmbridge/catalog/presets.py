"""The built-in providers, one row each, with its sources as they stood on 2026-12-26."""

from __future__ import annotations

from typing import Any

from ..values.base import ANTHROPIC, CHAT, CONVERSE, GEMINI, OLLAMA, RESPONSES
from ..values.errors import ConfigurationError, did_you_mean
from . import schema_rules
from .models import identify
from .profiles import ModelProfile
from .providers import Provider
from .rules import LimitSchema, LimitToolNames

_CLIENTS = "pydantic-ai 2.82.0, litellm 1.114.2"
_MODELS_DEV = "models.dev"
_OTHER_VENDORS_PARTS = ("document_url", "video_url")
_OPENAI_BATCH = (50_000, 200_000_000)
_OPENAI: dict[str, Any] = {
    "source": f"openai 3.76.1, {_CLIENTS}",
    "speaker_names": "one_word",
    "base_url": "https://api.openai.com/v1",
    "api_key_env": "OPENAI_API_KEY",
    "base_url_env": "OPENAI_BASE_URL",
    "header_env": {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
    "vendor": "openai",
    "rules": schema_rules.OPENAI,
    "developer_role": True,
    "embedding_model": "text-embedding-3-small",
    "max_batch": _OPENAI_BATCH,
    "model_profiles": dict.fromkeys(("-search-preview", "-search-api"), ModelProfile(chat_search="web_search_options")),
}
_GATEWAY_FIELDS = ("cache_control", "thinking_blocks", "reasoning_items", "provider_specific_fields")
_OTHER_VENDORS_FIELDS = (*_GATEWAY_FIELDS, "reasoning_content", "reasoning_details", "extra_content", "thinking")
_TEXT_AND_IMAGES: dict[str, Any] = {"file_parts": False, "refused_parts": (*_OTHER_VENDORS_PARTS, "input_audio")}
_NO_TOP_K = ModelProfile(refuses=("top_k",))
_NO_REASONING = ModelProfile(efforts=())
_ON_OR_OFF = ModelProfile(efforts=("none", "high"))
_ALWAYS_REASONING = ModelProfile(efforts=("low", "medium", "high"), reasons_by_default=True)
_GPT_OSS = {"gpt-oss": _ALWAYS_REASONING}
_NO_XHIGH = ("none", "low", "medium", "high", "max")
_QWEN_ON_GROQ = _ON_OR_OFF.replace(effort_names={"high": "default"})
_OPEN_QWEN_3 = ("0.6b", "1.7b", "4b", "8b", "14b", "32b", "30b-a3b", "235b-a22b")
_THINKING_DISABLED = {"thinking": {"type": "disabled"}}
# Hosts of open models. Only some of their models enforce an output schema, so all are also told it.
_OPEN_MODELS: dict[str, Any] = {
    "profile": ModelProfile(schema_output="native_and_prompt"),
    "model_profiles": _GPT_OSS,
    "file_parts": False,
    "refused_parts": ("document_url",),
    "source": f"{_MODELS_DEV}, pydantic-ai 2.84.0",
}
_LOCAL: dict[str, Any] = {
    "key_optional": True,
    "parses_arguments": True,
    "file_parts": False,
    "refused_parts": ("document_url",),
    "base_path": "/v1",
    "embedding_limits": (256, 32_000),  # so that a request on a CPU ends within the timeout
    "model_profiles": _GPT_OSS,
}
_GOOGLE_MODELS = {
    "gemma-3": _NO_REASONING.replace(refuses=("web_search",)),
    "gemma-4": _ON_OR_OFF.replace(context_window=262_144, max_output_tokens=32_768),
    "3.1-flash-lite-image": _ON_OR_OFF,
    "nano-banana-3": ModelProfile(efforts=("none", "medium", "high")),
    "gemini-3-pro": ModelProfile(efforts=("low", "high")),
}
_CLAUDE_ON_ITS_OWN_WIRE = {"claude": ModelProfile(protocol=ANTHROPIC)}
_CLAUDE_SIGNS = {"claude": "anthropic"}
_BEDROCK: dict[str, Any] = {
    "embedding_model": "amazon.titan-embed-text-v2:0",
    "embedding_limits": (96, 128_000),
    "api_key_env": "AWS_BEARER_TOKEN_BEDROCK",
    "key_as_bearer": True,
    "base_url_env": "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    "vendor": "bedrock",
    "price_list": "aws",
    "otel_name": "aws.bedrock",
    "profile": ModelProfile(protocol=CONVERSE),
    "cloud": "aws",
    "host": "bedrock",
    "region_env": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "signers": _CLAUDE_SIGNS,
    "fetches_files": False,
    "source": f"botocore 1.45.8, anthropic 2.25.0, {_CLIENTS}",
}

_ROWS = (
    Provider(
        "openai",
        CHAT,
        default_model="gpt-6.2-sol",
        other_protocols=(RESPONSES,),
        refused_fields=(*_OTHER_VENDORS_FIELDS, "reasoning", "prefix"),
        refused_parts=_OTHER_VENDORS_PARTS,
        **_OPENAI,
    ),
    Provider("openai-chat", CHAT, default_model="gpt-6.1-terra", **_OPENAI),
    Provider("openai-responses", RESPONSES, default_model="gpt-6.2-sol", **_OPENAI),
    Provider(
        "anthropic",
        ANTHROPIC,
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        default_model="claude-sonnet-5-6",
        bearer_env="ANTHROPIC_AUTH_TOKEN",
        base_url_env="ANTHROPIC_BASE_URL",
        max_batch=(100_000, 256_000_000),
        source=f"anthropic 2.25.0, {_CLIENTS}",
    ),
    Provider(
        "gemini",
        GEMINI,
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        default_model="gemini-4-hydrogen",
        base_url_env="GOOGLE_GEMINI_BASE_URL",
        domains=("googleapis.com",),
        price_list="google",
        otel_name="gcp.gemini",
        embedding_model="gemini-embedding-2",
        embedding_limits=(100, 100 * 8192),
        max_batch=(1_000_000, 20_000_000),  # only the bytes have a stated limit
        model_profiles=_GOOGLE_MODELS,
        source=f"google-genai 3.12.0, {_CLIENTS}",
    ),
    Provider(
        "azure",
        CHAT,
        None,
        "AZURE_OPENAI_API_KEY",
        key_header="api-key",
        bearer_env="AZURE_OPENAI_AD_TOKEN",
        cloud="azure",
        otel_name="azure.ai.openai",
        base_url_env="AZURE_OPENAI_ENDPOINT",
        base_path="/openai/v1",
        max_batch=_OPENAI_BATCH,
        upload_purpose="assistants",
        other_protocols=(RESPONSES,),
        profile=ModelProfile(max_tokens_field="max_completion_tokens", refuses=("top_k",)),
        developer_role=True,
        file_parts=False,
        refused_parts=_OTHER_VENDORS_PARTS,
        speaker_names="one_word",
        refused_fields=_GATEWAY_FIELDS,
        rules=schema_rules.OPENAI,
        source=f"openai 3.76.1, {_CLIENTS}",
    ),
    Provider(
        "foundry",
        ANTHROPIC,
        None,
        "ANTHROPIC_FOUNDRY_API_KEY",
        key_header=("x-api-key", "api-key"),
        base_url_env="ANTHROPIC_FOUNDRY_BASE_URL",
        base_path="/anthropic",
        price_list="azure",
        otel_name="azure.ai.inference",
        cloud="azure",
        host="foundry",
        signers={"": "anthropic"},  # a deployment has any name
        source="anthropic 2.25.0",
    ),
    Provider(
        "bedrock",
        CONVERSE,
        other_protocols=(ANTHROPIC,),
        model_profiles={"claude": ModelProfile(protocol=ANTHROPIC, refuses=("web_search",))},
        wire_fields={
            ANTHROPIC: {
                "host": "bedrock-invoke",
                "base_url_env": ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
            }
        },
        **_BEDROCK,
    ),
    Provider("bedrock-converse", CONVERSE, **_BEDROCK),
    Provider(
        "vertex",
        GEMINI,
        None,
        "GOOGLE_API_KEY",
        key_header="x-goog-api-key",
        base_url_env="GOOGLE_VERTEX_BASE_URL",
        other_protocols=(ANTHROPIC,),
        price_list="google",
        otel_name="gcp.vertex_ai",
        profile=ModelProfile(protocol=GEMINI),
        model_profiles=_GOOGLE_MODELS | _CLAUDE_ON_ITS_OWN_WIRE,
        cloud="google",
        host="vertex",
        embedding_model="gemini-embedding-2",
        embedding_limits=(250, 20_000),
        region_env=("GOOGLE_CLOUD_LOCATION",),
        project_env=("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
        wire_fields={
            ANTHROPIC: {
                "host": "vertex-raw",
                "base_url_env": ("ANTHROPIC_VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
                "region_env": ("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
                "project_env": ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
            }
        },
        search_blocks_domains=True,
        signers=_CLAUDE_SIGNS,
        fetches_files=False,
        source=f"google-genai 3.12.0, anthropic 2.25.0, {_CLIENTS}",
    ),
    Provider(
        "deepseek",
        CHAT,
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        embedding_limits=None,
        default_model="deepseek-flash",
        other_protocols=(RESPONSES,),
        profile=ModelProfile(schema_output="prompt", refuses=("top_k", "n")),
        rules=schema_rules.DEEPSEEK,
        assistant_fields={"reasoning_content": ""},
        reasoning_off_fields=_THINKING_DISABLED,
        source=_CLIENTS,
        **_TEXT_AND_IMAGES,
    ),
    Provider(
        "groq",
        CHAT,
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        embedding_limits=None,
        max_batch=(50_000, 100_000_000),
        profile=ModelProfile(
            refuses=("top_k", "n", "logprobs"), max_stop_sequences=4, schema_output="prompt", schema_with_tools=False
        ),
        model_profiles={
            "llama-": _NO_REASONING,
            "gpt-oss": _ALWAYS_REASONING.replace(
                context_window=131_072, max_output_tokens=65_536, schema_output="native"
            ),
            "gpt-oss-safeguard": ModelProfile(schema_output="prompt"),
            "qwen3-": _QWEN_ON_GROQ,
            "qwen3.6": _QWEN_ON_GROQ,
            "qwen3.8": ModelProfile(schema_output="native"),
            "qwen3.8-27b": ModelProfile(context_window=131_072, max_output_tokens=16_384),
            "minimax-m2": _ALWAYS_REASONING,
            "muse-spark": _ALWAYS_REASONING,
            "compound": ModelProfile(chat_search="search_settings"),
        },
        efforts=("none", "low", "medium", "high"),
        refused_fields=(*_OTHER_VENDORS_FIELDS, "annotations", "prefix"),
        rules=schema_rules.GROQ,
        source=f"groq 1.7.0, {_CLIENTS}",
        **_TEXT_AND_IMAGES,
    ),
    Provider(
        "mistral",
        CHAT,
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        embedding_model="mistral-embed",
        embedding_limits=(512, 16_384),
        profile=ModelProfile(
            max_tokens_field="max_tokens", refuses=("top_k",), max_temperature=1.5, schema_with_tools=False
        ),
        model_profiles={
            **dict.fromkeys(("mistral-small", "mistral-medium", "mistral-vibe", "magistral", "devstral"), _ON_OR_OFF),
            "mistral-large": _ALWAYS_REASONING,
            **dict.fromkeys(("ministral", "pixtral", "open-mi", "-24", "-25"), _NO_REASONING),  # -25: snapshots of 2025
            **dict.fromkeys(("codestral", "voxtral", "mistral-code-latest"), _NO_REASONING.replace(image_types=())),
            "glm": ModelProfile(efforts=("low", "high", "max")),
            "deepseek": ModelProfile(efforts=("none", "low", "high", "xhigh", "max"), reasons_by_default=False),
        },
        rules=schema_rules.MISTRAL,
        source=f"mistralai 3.12.0, {_CLIENTS}",
        document_urls=True,
        refused_parts=("video_url",),
        otel_name="mistral_ai",
        stream_options=False,
        call_id_length=9,
        strict_turns=True,
        accepted_fields=("type", "prefix", "thinking", "closed", "signature", "document_name"),
        refused_fields=("name",),
        option_fields={"seed": "random_seed", "dimensions": "output_dimension"},
        prefill_fields={"prefix": True},
    ),
    Provider(
        "together",
        CHAT,
        "https://api.together.xyz/v1",
        "TOGETHER_API_KEY",
        domains=("together.ai",),
        profile=ModelProfile(schema_output="native_and_prompt"),
        model_profiles={**_GPT_OSS, "deepseek-v4": ModelProfile(forced_tool="never")},
        file_parts=False,
        refused_parts=("document_url",),
        reasoning_off_fields={"reasoning": {"enabled": False}},
        logprobs_as_count=True,
        source=f"Together's docs, together 3.7.0, {_CLIENTS}",
    ),
    Provider(
        "fireworks",
        CHAT,
        "https://api.fireworks.ai/inference/v1",
        "FIREWORKS_API_KEY",
        profile=ModelProfile(max_stop_sequences=4, schema_output="native_and_prompt"),
        rules=schema_rules.FIREWORKS,
        model_profiles=_GPT_OSS,
        file_parts=False,
        refused_parts=("document_url",),
        refused_fields=_GATEWAY_FIELDS,
        source=f"{_CLIENTS}, claude-code-router#377",
    ),
    Provider(
        "openrouter",
        CHAT,
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        routes_by_prefix=True,
        embedding_model="openai/text-embedding-3-small",
        profile=ModelProfile(
            max_tokens_field="max_tokens", tools_on_chat="always", chat_search="openrouter:web_search"
        ),
        model_profiles={
            **_GPT_OSS,
            "z-ai/glm-5.3": ModelProfile(forced_tool="never"),
            "deepseek/": ModelProfile(schema_output="native"),  # other hosts than DeepSeek serve these
        },
        source=f"{_CLIENTS}, onyx#14192",
        refused_parts=("document_url",),
        speaker_names="one_word",
        reasoning_object=True,
        cache_fields={"cache_control": {"type": "ephemeral"}},
    ),
    Provider(
        "xai",
        CHAT,
        "https://api.x.ai/v1",
        "XAI_API_KEY",
        embedding_limits=None,
        default_model="grok-4.7",
        other_protocols=(RESPONSES,),
        price_list="x-ai",
        otel_name="x_ai",
        profile=_NO_TOP_K,
        speaker_names="user_only",
        rules=schema_rules.XAI,
        source=f"{_CLIENTS}, vercel/ai's xai 4.0.8",
        **_TEXT_AND_IMAGES,
    ),
    Provider(
        "cerebras",
        CHAT,
        "https://api.cerebras.ai/v1",
        "CEREBRAS_API_KEY",
        embedding_limits=None,
        profile=_NO_TOP_K.replace(max_stop_sequences=4),
        model_profiles={**_GPT_OSS, "llama": _NO_REASONING, "glm": ModelProfile(think_tags=True)},
        efforts=_NO_XHIGH,
        refused_fields=(*_OTHER_VENDORS_FIELDS, "annotations", "prefix"),
        rules=schema_rules.CEREBRAS,
        source=f"cerebras-cloud-sdk 2.0.0, {_CLIENTS}, kilocode#10375",
        **_TEXT_AND_IMAGES,
    ),
    Provider(
        "dashscope",
        CHAT,
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        domains=("dashscope.aliyuncs.com", "dashscope-us.aliyuncs.com"),
        # Only some of its models enforce an output schema, so all of them are also told it.
        profile=ModelProfile(max_temperature=1.99, forced_tool="without_reasoning", schema_output="native_and_prompt"),
        model_profiles={
            **{
                f"qwen3-{size}": ModelProfile(reasons_by_default=True, reasons_only_in_streams=True)
                for size in _OPEN_QWEN_3
            },
            "-instruct": _NO_REASONING.replace(reasons_by_default=False),
            "-thinking": _ALWAYS_REASONING.replace(reasons_only_in_streams=False),
        },
        source=f"Alibaba's docs, {_CLIENTS}, eino#994, oh-my-pi#958",
        one_system_message=True,
        file_parts=False,
        refused_parts=("document_url",),
        reasoning_on_fields={"enable_thinking": True},
        reasoning_off_fields={"enable_thinking": False},
    ),
    Provider(
        "moonshot",
        CHAT,
        "https://api.moonshot.ai/v1",
        ("MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY"),
        domains=("moonshot.cn",),
        default_model="kimi-k3",
        price_list="moonshotai",
        embedding_limits=None,
        profile=ModelProfile(forced_tool="never", refuses=("top_k",), max_temperature=1, max_stop_sequences=5),
        model_profiles={
            "kimi-": ModelProfile(
                refuses=("top_p", "presence_penalty", "frequency_penalty", "n"),
                forced_tool="always",
                tool_choice="unnamed",
            ),
            "kimi-k2": ModelProfile(forced_tool="without_reasoning", tool_choice="any_form"),
        },
        rules=schema_rules.MOONSHOT,
        source=f"Moonshot's docs, {_CLIENTS}, inspect_ai#5152, big-AGI#1161, kimi-code#1985",
        file_parts=False,
        image_urls=False,
        refused_parts=("document_url", "input_audio"),
        refuses_empty_turns=True,
        calling_fields={"reasoning_content": " "},  # an empty one counts as missing
        reasoning_off_fields=_THINKING_DISABLED,
    ),
    Provider(
        "zai",
        CHAT,
        "https://api.z.ai/api/paas/v4",
        "ZAI_API_KEY",
        domains=("bigmodel.cn",),
        default_model="glm-5.3",
        profile=ModelProfile(
            refuses=("top_k", "n"),
            max_temperature=1,
            max_stop_sequences=1,
            tool_choice="ignored",
            schema_output="prompt",
        ),
        rules=schema_rules.ZAI,
        source=f"Z.ai's docs, zai-sdk 0.2.3, {_CLIENTS}, hindsight#4246",
        file_parts=False,
        refused_parts=("document_url",),
        reasoning_off_fields=_THINKING_DISABLED,
    ),
    Provider(
        "vercel",
        CHAT,
        "https://ai-gateway.vercel.sh/v1",
        ("AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"),
        routes_by_prefix=True,
        embedding_model="openai/text-embedding-3-small",
        profile=ModelProfile(max_tokens_field="max_tokens", tools_on_chat="always"),
        model_profiles=_GPT_OSS,
        refused_parts=("document_url",),
        source=f"Vercel's docs, {_MODELS_DEV}",
    ),
    Provider(
        "deepinfra",
        CHAT,
        "https://api.deepinfra.com/v1/openai",
        ("DEEPINFRA_API_KEY", "DEEPINFRA_API_TOKEN"),
        **_OPEN_MODELS,
    ),
    Provider(
        "cohere",
        CHAT,
        "https://api.cohere.ai/compatibility/v1",
        ("CO_API_KEY", "COHERE_API_KEY"),
        domains=("cohere.com",),
        embedding_limits=(96, 300_000),
        source=f"Cohere's docs, {_MODELS_DEV}",
        **_TEXT_AND_IMAGES,
    ),
    Provider(
        "perplexity",
        RESPONSES,
        "https://api.perplexity.ai/v1",
        "PERPLEXITY_API_KEY",
        routes_by_prefix=True,
        embedding_limits=None,
        source="@ai-sdk/perplexity 3.1.0",
    ),
    Provider("nvidia", CHAT, "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", **_OPEN_MODELS),
    Provider("nebius", CHAT, "https://api.tokenfactory.nebius.com/v1", "NEBIUS_API_KEY", **_OPEN_MODELS),
    Provider(
        "baseten", CHAT, "https://inference.baseten.co/v1", "BASETEN_API_KEY", embedding_limits=None, **_OPEN_MODELS
    ),
    Provider("novita", CHAT, "https://api.novita.ai/openai", "NOVITA_API_KEY", **_OPEN_MODELS),
    Provider("sambanova", CHAT, "https://api.sambanova.ai/v1", "SAMBANOVA_API_KEY", **_OPEN_MODELS),
    Provider(
        "minimax",
        ANTHROPIC,
        "https://api.minimax.io/anthropic",
        "MINIMAX_API_KEY",
        profile=ModelProfile(refuses=("web_search",), schema_output="prompt"),
        source=_MODELS_DEV,
    ),
    Provider(
        "ollama",
        OLLAMA,
        "http://localhost:11434",
        "OLLAMA_API_KEY",
        key_optional=True,
        base_url_env="OLLAMA_HOST",
        bare_host_port=11434,
        domains=("ollama.com",),
        embedding_limits=_LOCAL["embedding_limits"],
        model_profiles=_GPT_OSS,
        source="A running server, ollama 0.6.5, ollama#17141",
    ),
    Provider(
        "llamacpp",
        CHAT,
        "http://127.0.0.1:8080/v1",
        profile=schema_rules.GRAMMAR_PROFILE.replace(tool_choice="unnamed"),
        one_system_message=True,
        logprobs_in_tool_streams=False,
        rules=schema_rules.LLAMACPP,
        source="A running server, vibe_tavern#44",
        **_LOCAL,
    ),
    Provider(
        "vllm",
        CHAT,
        "http://localhost:8000/v1",
        "VLLM_API_KEY",
        profile=schema_rules.GRAMMAR_PROFILE,
        rules=schema_rules.VLLM,
        one_system_message=True,
        source=_CLIENTS,
        **_LOCAL,
    ),
    Provider(
        "lmstudio",
        CHAT,
        "http://localhost:1234/v1",
        "LM_STUDIO_API_KEY",
        profile=schema_rules.GRAMMAR_PROFILE.replace(tool_choice="unnamed", json_mode=False),
        one_system_message=True,
        rules=schema_rules.LLAMACPP,
        source="lmstudio-bug-tracker#2219, algolocal#17",
        **_LOCAL,
    ),
)
PRESETS = {row.name: row for row in _ROWS}

_OTHER_NAMES = {"google": "gemini", "claude": "anthropic", "gpt": "openai", "chatgpt": "openai", "grok": "xai"}
# Of a vendor's model ids that have no known family, and do not start as its default model's does.
_OTHER_MODEL_PREFIXES = {
    "openai": ("chatgpt-", "codex-", "computer-use-"),
    "gemini": ("models/", "tunedModels/"),
    "moonshot": ("moonshot-",),
}
_ROUTER_PREFIXES = {"x-ai": "xai", "moonshotai": "moonshot", "mistralai": "mistral", "z-ai": "zai", "google": "gemini"}


def vendor_profile(provider: Provider, model: str) -> ModelProfile | None:
    """What the vendor behind a router or a gateway needs of schemas. A row's own rules for schemas take its place."""
    _, is_routed, name = provider.issuer_for(model).rpartition("/")
    vendor = PRESETS.get(_ROUTER_PREFIXES.get(name, name) if is_routed else name)
    if vendor is None or vendor is provider or (not is_routed and _schema_rules(provider)):
        return None
    own = vendor.profile_for(model)
    # Some of a router's hosts enforce a schema, and some ignore it.
    mode = "native_and_prompt" if is_routed and own.schema_output == "prompt" else own.schema_output
    return ModelProfile(rules=_schema_rules(vendor), schema_output=mode, schema_with_tools=own.schema_with_tools)


def _schema_rules(provider: Provider) -> list[LimitSchema | LimitToolNames]:
    return [rule for rule in provider.rules if isinstance(rule, LimitSchema | LimitToolNames)]


def offers_model(provider: Provider, model: str) -> bool:
    """Whether the id is one of the provider's. One with no default model has no other choice than to try it."""
    if provider.default_model is None:
        return True
    if model.startswith(_OTHER_MODEL_PREFIXES.get(provider.vendor_name, ())):
        return True
    if "/" in model:  # a router's spelling
        return provider.routes_by_prefix
    known = identify(model)
    if known is not None:
        return known[2] == provider.vendor_name
    line = provider.default_model.partition("-")[0]
    return model.startswith(f"{line}-") or any(key and key in model for key in provider.model_profiles or ())


def find_provider(text: str) -> tuple[Provider, str | None]:
    """The preset and the model in "name" or "name/model"."""
    written, _, model = text.strip().partition("/")
    name = written.strip().lower()
    if name in PRESETS:
        return PRESETS[name], model.strip() or None
    if name in _OTHER_NAMES:
        advice = f" Did you mean {_OTHER_NAMES[name]!r}?"
    elif name in ("http:", "https:"):
        advice = ' An address goes in base_url, as in Client("openai-chat/MODEL", base_url=...).'
    elif (prefix := name.partition(":"))[2] and prefix[0] in PRESETS:
        advice = f" Did you mean {text.strip().replace(':', '/', 1)!r}?"
    elif known := identify(name):
        advice = f" Did you mean '{known[2]}/{written.strip()}'?"
    else:
        advice = did_you_mean(name, PRESETS)
    raise ConfigurationError(
        f"unknown provider {written.strip()!r}.{advice}",
        hint=f"Use one of {', '.join(PRESETS)}, or describe your own with Provider(...).",
    )
