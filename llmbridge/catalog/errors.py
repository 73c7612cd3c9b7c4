"""How each vendor words a failure, a wait and an early finish; checked against the named sources on 2026-12-26.

Every row holds at every endpoint, since gateways pass their upstream's words on, and any preset takes a `base_url`.
Codes and words are in lower case. A source with a `#` is a GitHub issue, "reports" are errors quoted in public
repositories, and "pi" is the table in `overflow.ts` of earendil-works/pi.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..values.replies import StopReason


class ErrorPattern:
    """Codes, and phrases of a message, that say what an error is, whatever its status.

    Args:
        instead_of: The row holds only for an error that would otherwise have this type.
        refills: The allowance comes back bit by bit, so the row does not hold if the stated wait is short.
        is_final: The same request cannot pass, though errors of this type are usually retried.
    """

    def __init__(
        self,
        error_type: str,
        vendor: str,
        source: str,
        *words: str,
        codes: Collection[str] = (),
        instead_of: str | None = None,
        refills: bool = False,
        is_final: bool = False,
        hint: str | None = None,
    ) -> None:
        self.error_type = error_type
        self.vendor = vendor
        self.source = source
        self.words = words
        self.codes = codes
        self.instead_of = instead_of
        self.refills = refills
        self.is_final = is_final
        self.hint = hint


QUOTA, OVERFLOW, FILTER, RATE = "quota", "context_length", "content_filter", "rate_limit"

_LITELLM = "litellm 1.114.2"
_PYDANTIC_AI = "pydantic-ai 2.82.0"
_BOTOCORE = "botocore 1.45.8"
_ALIBABA = "alibabacloud.com/help/en/model-studio/error-code"
_KIMI = "platform.kimi.ai/docs/api/errors"
_KIMI_CODE = "kimi.com/code/docs/en/kimi-code/error-reference.html"
_OPENROUTER = "openrouter.ai/docs/api-reference/errors and its Python SDK"
_ZAI = "docs.z.ai/api-reference/api-code"

_OPENAI_QUOTA = (
    *("insufficient_quota", "credit_balance_exhausted", "billing_hard_limit_reached", "usage_limit_reached"),
    *("organization_spend_limit_exceeded", "project_spend_limit_exceeded", "organization_usage_limit_exceeded"),
)
_OPENAI_POLICIES = (
    *("content_policy_violation", "image_content_policy_violation"),
    *("bio_policy", "cyber_policy", "misalignment_policy_violation"),
)
_ANTHROPIC_QUOTA = ("billing_error", "enforced_spend_limit_reached", "contract_spend_limit_reached")
_ZAI_QUOTA = tuple(map(str, (1113, 1304, *range(1308, 1312), *range(1313, 1322))))
_PLAN_PERIODS = tuple(f"{period} allocated quota exceeded" for period in ("hour", "week", "month"))
_TOO_LARGE = "This request alone is over the account's limit for a minute. Shorten it, or lower max_tokens."
_AWS_REJECTIONS = ("unrecognizedclientexception", "invalidsignatureexception", "expiredtokenexception")
_NEEDS_PROFILE = "Name an inference profile, such as this id with `us.` or `eu.` in front. It may serve other regions."
_VLLM_BAD_CALLS = ("validation error for list[function", "validation errors for list[function")
_BAD_GENERATION = "The server refused what the model wrote. Try again, simplify the schema, or add fallbacks."

# The first row that matches holds.
ERROR_PATTERNS = (
    # AWS names the kind of an error, and its status often says something else. In a stream there is only the name.
    ErrorPattern(QUOTA, "bedrock", _BOTOCORE, codes=["servicequotaexceededexception"]),
    ErrorPattern(QUOTA, "bedrock", "reports", "too many tokens per day", instead_of=RATE),
    ErrorPattern("authentication", "bedrock", _BOTOCORE, codes=_AWS_REJECTIONS),
    ErrorPattern("overloaded", "bedrock", _BOTOCORE, codes=["modelnotreadyexception", "serviceunavailableexception"]),
    ErrorPattern("server", "bedrock", _BOTOCORE, codes=["modelerrorexception", "modelstreamerrorexception"]),
    ErrorPattern(OVERFLOW, "bedrock", _PYDANTIC_AI, "input tokens exceeded"),
    ErrorPattern("not_found", "bedrock", _PYDANTIC_AI, "model identifier is invalid"),
    ErrorPattern("invalid_request", "bedrock", "cline/cline#689", "on-demand throughput", hint=_NEEDS_PROFILE),
    # An account's limits. DashScope gives its limit for a minute the code that means an empty account at OpenAI.
    ErrorPattern(QUOTA, "dashscope", "QwenLM/qwen-code#1742", "free allocated quota exceeded"),
    ErrorPattern(QUOTA, "dashscope", "reports", *_PLAN_PERIODS, codes=["allocationquota.freetieronly"]),
    ErrorPattern(QUOTA, "dashscope", _ALIBABA, "account is in good standing", codes=["arrearage"]),
    ErrorPattern(RATE, "dashscope", "can1357/oh-my-pi#8476", "error-code#token-limit"),
    ErrorPattern(RATE, "dashscope", "reports", "allocated quota exceeded, please increase"),
    ErrorPattern(QUOTA, "openai", _PYDANTIC_AI, codes=_OPENAI_QUOTA),
    ErrorPattern(QUOTA, "anthropic", _PYDANTIC_AI, codes=_ANTHROPIC_QUOTA),
    ErrorPattern(QUOTA, "anthropic", _PYDANTIC_AI, "credit balance is too low", "reached your specified"),
    ErrorPattern(QUOTA, "anthropic", "SakanaAI/AI-Scientist#115", "your daily rate limit", refills=True),
    ErrorPattern(QUOTA, "gemini", "JeffOtano/roni#125", "credits are depleted"),
    ErrorPattern(QUOTA, "gemini", "reports", "exceeded its monthly spending cap"),
    ErrorPattern(QUOTA, "gemini", "google-gemini/gemini-cli#13004", "exhausted your capacity", refills=True),
    ErrorPattern(QUOTA, "groq", "reports", codes=["blocked_api_access"]),
    ErrorPattern(QUOTA, "groq", "continuedev/continue#10920", "per day (tpd)", "per day (rpd)", refills=True),
    ErrorPattern(QUOTA, "cerebras", "reports", "per day limit exceeded", refills=True),
    ErrorPattern(QUOTA, "fireworks", "pollinations/pollinations#12136", "monthly spending limit"),
    ErrorPattern(QUOTA, "openrouter", _OPENROUTER, codes=["payment_required"]),
    ErrorPattern(QUOTA, "openrouter", "MCPJam/inspector#1287", "key limit exceeded"),
    ErrorPattern(QUOTA, "openrouter", "Gitlawb/openclaude#936", "free-models-per-day"),
    ErrorPattern(QUOTA, "xai", "continuedev/continue#10373", "used all available credits"),
    ErrorPattern(QUOTA, "xai", "continuedev/continue#12670", "doesn't have any credits"),
    ErrorPattern(QUOTA, "moonshot", _PYDANTIC_AI, "insufficient balance", codes=["exceeded_current_quota_error"]),
    ErrorPattern(QUOTA, "moonshot", "MoonshotAI/kimi-cli#2318", "tpd rate limit", refills=True),
    ErrorPattern(QUOTA, "moonshot", _KIMI_CODE, "reached your usage limit", "monthly usage limit"),
    ErrorPattern(QUOTA, "zai", _ZAI, codes=_ZAI_QUOTA),
    ErrorPattern(QUOTA, "ollama", "continuedev/continue#11444", "session usage limit"),
    ErrorPattern(QUOTA, "ollama", "HomericIntelligence/Scylla#346", "weekly usage limit"),
    ErrorPattern(QUOTA, "litellm", "docs.litellm.ai/docs/proxy/error_reference", codes=["budget_exceeded"]),
    ErrorPattern(RATE, "groq", "elizaOS/eliza#4040", "request too large for model", is_final=True, hint=_TOO_LARGE),
    ErrorPattern(
        RATE, "openai", "Aider-AI/aider#1880", "output tokens must be reduced", is_final=True, hint=_TOO_LARGE
    ),
    # The server refuses what the model wrote, under a status that blames the request.
    ErrorPattern("server", "groq", "pydantic/pydantic-ai#4350", codes=["tool_use_failed"], hint=_BAD_GENERATION),
    ErrorPattern(
        "server", "groq", "reports", codes=["json_validate_failed", "output_parse_failed"], hint=_BAD_GENERATION
    ),
    ErrorPattern("server", "groq", "reports", "failed_generation", instead_of="invalid_request", hint=_BAD_GENERATION),
    ErrorPattern("server", "vllm", "vllm-project/vllm#27921", *_VLLM_BAD_CALLS, hint=_BAD_GENERATION),
    ErrorPattern("server", "gemini", "scriptit-fr/GenAIApp#101", "model generated invalid json", hint=_BAD_GENERATION),
    # The request is at fault, under a status that blames the server.
    ErrorPattern("invalid_request", "ollama", "a running server", "invalid json schema in format", '" must be of type'),
    # The context window. One field that is too long is worded like it, and trimming would not help.
    ErrorPattern("invalid_request", "openai", _LITELLM, codes=["string_above_max_length"]),
    ErrorPattern(OVERFLOW, "openai", _PYDANTIC_AI, "maximum context length", codes=["context_length_exceeded"]),
    ErrorPattern(OVERFLOW, "openai", _LITELLM, "exceeds the context window", "tokens exceed the configured limit"),
    ErrorPattern(OVERFLOW, "anthropic", _LITELLM, "prompt is too long", "input is too long", "exceed context limit"),
    ErrorPattern(OVERFLOW, "gemini", _PYDANTIC_AI, "input token count", "number of tokens allowed"),
    ErrorPattern(OVERFLOW, "groq", _PYDANTIC_AI, "reduce the length of the messages"),
    ErrorPattern(OVERFLOW, "cerebras", _LITELLM, "while limit is"),
    ErrorPattern(OVERFLOW, "together", _LITELLM, "longer than the model's context length", "tokens + `max_new_tokens`"),
    ErrorPattern(OVERFLOW, "openrouter", "pi", "maximum allowed input length", "context_length_exceeded"),
    ErrorPattern(OVERFLOW, "xai", "pi", "maximum prompt length"),
    ErrorPattern(OVERFLOW, "dashscope", "pi", "range of input length should be"),
    ErrorPattern(OVERFLOW, "moonshot", _KIMI, "exceeded model token limit", "input token length too long"),
    ErrorPattern(OVERFLOW, "moonshot", _KIMI_CODE, "total message size"),
    ErrorPattern(OVERFLOW, "zai", "pi", "prompt exceeds max length", codes=["1261", "model_context_window_exceeded"]),
    ErrorPattern(OVERFLOW, "ollama", "pi", "prompt too long", "exceeded max context length"),
    ErrorPattern(OVERFLOW, "ollama", "reports", "exceeds the context length", "longer than the context length"),
    ErrorPattern(OVERFLOW, "llamacpp", "pi", "exceeds the available context size", codes=["exceed_context_size_error"]),
    ErrorPattern(OVERFLOW, "vllm", "reports", "maximum model length", "max_tokens must be at least 1, got -"),
    ErrorPattern(OVERFLOW, "lmstudio", "pi", "greater than the context length"),
    ErrorPattern(OVERFLOW, "lmstudio", "lmstudio-ai/lmstudio-bug-tracker#546", "context length of only"),
    ErrorPattern(OVERFLOW, "lmstudio", "lmstudio-ai/lmstudio-bug-tracker#2339", "context size has been exceeded"),
    ErrorPattern(
        OVERFLOW, "others", "pi", "context length exceeded", "context window exceed", "configured context size"
    ),
    ErrorPattern(OVERFLOW, "others", _LITELLM, "maximum context limit", "maximum input length is", "input too long"),
    # Moderation
    ErrorPattern(FILTER, "openai", "its Python SDK 3.76.1, and reports", codes=_OPENAI_POLICIES),
    ErrorPattern(FILTER, "openai", _LITELLM, "violating our usage policy", "safety system"),
    ErrorPattern(FILTER, "azure", _LITELLM, "content management policy", codes=["responsibleaipolicyviolation"]),
    ErrorPattern(FILTER, "anthropic", _LITELLM, "content filtering policy"),
    ErrorPattern(FILTER, "deepseek", "deepseek-ai/DeepSeek-V2#30", "content exists risk"),
    ErrorPattern(FILTER, "mistral", "reports", "blocked by guardrail"),
    ErrorPattern(FILTER, "openrouter", _OPENROUTER, "flagged", instead_of="permission"),
    ErrorPattern(FILTER, "openrouter", _OPENROUTER, codes=["refusal"]),
    ErrorPattern(FILTER, "xai", "theopenco/llmgateway#1785", "content violates usage guidelines"),
    ErrorPattern(FILTER, "dashscope", _ALIBABA, codes=["datainspectionfailed", "data_inspection_failed"]),
    ErrorPattern(FILTER, "dashscope", _ALIBABA, "may contain inappropriate content"),
    ErrorPattern(FILTER, "moonshot", _KIMI, "considered high risk", codes=["content_filter"]),
    ErrorPattern(FILTER, "zai", _ZAI, "unsafe or sensitive content", codes=["1301"]),
    # A key or a model that is refused with 400, and no capacity under a status of the vendor's own
    ErrorPattern("authentication", "openai", _PYDANTIC_AI, codes=["invalid_api_key"]),
    ErrorPattern("authentication", "gemini", _PYDANTIC_AI, codes=["api_key_invalid"]),
    ErrorPattern("authentication", "gemini", _LITELLM, "api key not valid", instead_of="invalid_request"),
    ErrorPattern("authentication", "xai", "reports", "incorrect api key", instead_of="invalid_request"),
    ErrorPattern("not_found", "openai", _PYDANTIC_AI, codes=["model_not_found"]),
    ErrorPattern("not_found", "deepseek", "ConardLi/easy-dataset#9", "model not exist", instead_of="invalid_request"),
    ErrorPattern("not_found", "groq", "valentinfrlch/ha-llmvision#324", codes=["model_decommissioned"]),
    ErrorPattern("not_found", "mistral", "reports", codes=["invalid_model"]),
    ErrorPattern("not_found", "together", "reports", codes=["model_not_available"]),
    ErrorPattern("not_found", "openrouter", "reports", "is not a valid model id", instead_of="invalid_request"),
    ErrorPattern("not_found", "xai", "reports", "model not found", instead_of="invalid_request"),
    ErrorPattern("not_found", "zai", _ZAI, codes=["1211"]),
    ErrorPattern("overloaded", "groq", "console.groq.com/docs/flex-processing", codes=["capacity_exceeded"]),
    ErrorPattern("server", "zai", _ZAI, codes=["1234"]),
)

# What a code means inside a 200, where the error has no status of its own. From the vendors' SDKs, _KIMI and _ZAI.
TYPES_BY_CODE = {
    RATE: (
        *("rate_limit_error", "rate_limit_exceeded", "slow_down", "too_many_requests", "resource_exhausted"),
        *("rate_limit_reached_error", "rate_limited", "1302", "1303", "throttlingexception"),
    ),
    "overloaded": (
        *("overloaded_error", "server_is_overloaded", "unavailable", "service_unavailable_error", "over_capacity"),
        *("service_unavailable", "overloaded", "provider_overloaded", "engine_overloaded_error", "1305"),
    ),
    "timeout": ("timeout_error", "deadline_exceeded", "timeout", "modeltimeoutexception"),
    "authentication": ("authentication_error", "unauthenticated", "authentication"),
    "permission": ("permission_error", "permission_denied", "accessdeniedexception"),
    "not_found": ("not_found_error", "not_found", "resourcenotfoundexception"),
    "invalid_request": (
        *("invalid_request_error", "invalid_argument", "invalid_prompt", "request_too_large", "conflict_error"),
        *("invalid_request", "invalid_parameter_error", "failed_precondition", "precondition_failed", "unprocessable"),
        *("payload_too_large", "string_too_long", "data_residency_mismatch", "1210", "1213", "1214"),
        "validationexception",
        *("invalid_image", "invalid_image_format", "invalid_base64_image", "invalid_image_url", "invalid_image_mode"),
        *("image_too_large", "image_too_small", "image_parse_error", "image_file_too_large", "empty_image_file"),
        *("unsupported_image_media_type", "unsupported_image_format", "image_file_not_found", "image_not_found"),
    ),
}

# What a message says before a duration or a moment, less such words as "in", "after" and "at".
WAIT_OPENINGS = (
    "try again",  # openai, groq, moonshot: FoundationAgents/MetaGPT#523, elizaOS/eliza#4040, MoonshotAI/Kimi-K2#34
    "retry",  # azure, gemini: pollinations/pollinations#6260, dyad-sh/dyad#1469
    "reset",  # gemini: Wei-Shaw/claude-relay-service#746
    *("resets", "wait", "available", "available again", "regain access"),
)
# The fields of an error, or of its details, that hold a duration or a moment.
WAIT_FIELDS = (
    "retryDelay",  # gemini: Aider-AI/aider#3694
    "retry_after_seconds",  # openrouter
    *("resets_in_seconds", "resets_at"),  # openai: NousResearch/hermes-agent#26889
    *("retry_after", "retryAfter", "quotaResetDelay"),
)

# Where an overflow states the limit. The errors are those of the rows above.
WORDS_BEFORE_A_LIMIT = (
    *("context length", "context size", "context window", "prompt length", "model length"),
    *("allowed", "limit", ">"),
)
WORDS_AFTER_A_LIMIT = ("maximum",)
LIMIT_FIELDS = ("n_ctx", "n_prompt_tokens")  # the limit and the request's size: a running llama-server

DAILY_VIOLATION = "PerDay"  # in the id of a Gemini quota that does not refill soon

# Finish reasons that are the server's own failure, each with the error's type.
FAILED_FINISHES = {
    "error": "server",  # openrouter, together, vllm: litellm 1.114.2
    "network_error": "server",  # zai: pydantic-ai 2.82.0
    "insufficient_system_resource": "overloaded",  # deepseek: the crate ds-api 0.10.7
    "aborted": "server",  # deepseek: reports
    "abort": "server",  # vllm: its FINISH_REASON_STRINGS
}

# Finish reasons for a turn that the server threw away as malformed.
DISCARDED_TURNS = (
    *("malformed_function_call", "malformed_response", "unexpected_tool_call"),  # google-genai 3.12.0
    *("malformed_tool_use", "malformed_model_output"),  # botocore 1.45.9
    "schema_enforcement_failed",  # anthropic 2.25.0
)

# Finish reasons for a turn that stopped before its answer and cannot be sent back, each with the error's type in a run.
UNFINISHED_TURNS = {
    "too_many_tool_calls": "server",  # google-genai 3.12.0, like the next two
    "missing_thought_signature": "invalid_request",
    "pup_limited_disabled": "permission",
    "server_timeout": "timeout",  # anthropic 2.25.0
    **dict.fromkeys(("compaction", "pause_turn"), "server"),  # Anthropic's pauses, on a wire that cannot resume them
    **dict.fromkeys(("incomplete", "cancelled", "queued", "in_progress"), "server"),  # openai 3.76.1: a status
}

# Finish reasons that compatible servers and gateways carry onto wires that lack them. From litellm 1.114.2.
BORROWED_FINISHES: dict[str, StopReason] = {
    **dict.fromkeys(("model_context_window_exceeded", "model_length", "length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "content_filtered", "sensitive", "refusal"), "content_filter"),
    **dict.fromkeys(("guardrail_intervened", "safety", "recitation", "prohibited_content"), "content_filter"),
    **dict.fromkeys(("tool_use", "tool_call", "tool_calls"), "tool_calls"),
}
