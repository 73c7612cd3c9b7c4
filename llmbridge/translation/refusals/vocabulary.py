"""The words by which a refusal is known, whichever server says them.

Each vocabulary is a regular expression for text in lower case, with one way to say the thing in each string. Those that
only one kind of repair reads stand beside that repair.
"""

from __future__ import annotations


def any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def spelled(*names: str) -> str:
    """Any of these names, in snake case, camel case or separate words."""
    return any_of(*(name.replace("_", "[ _-]?") for name in names))


# What the server thinks of a thing

# It has never heard of the field, so no other value will do.
UNKNOWN = any_of(
    "unknown",
    "unrecogni[sz]ed",
    "unexpected",
    "extra (input|field|param|key|for)",
    "extraneous",
    "additional propert",
    "cannot find field",
    "no such",
)
_TAKEN = any_of("support", "allow", "permit", "accept", "recogni", "availab", "enabled", "implem")
# It does not take the thing, whether or not it knows it.
UNSUPPORTED = any_of(
    UNKNOWN,
    rf"(not|n't|no longer) (\w+ ){{0,2}}{_TAKEN}",
    *("unsupport", "deprecated", "unavailable", "forbidden", "disallowed", "incompatible", "not compatible", "不支持"),
)
MISSING = any_of("missing", "required", "must be (passed|provided|present|included)", "must (contain|include|have)")
# Each of two things would be taken alone.
EXCLUSIVE = any_of("both", "only one", "together", "at once", "same time", "exclusive", "simultaneous", "combin")
BLANK = any_of("empty", "blank", "white ?space")
DUPLICATE = any_of("duplicate", "unique")

# What it speaks of

REASONING = any_of(
    "reason(ing)?",
    "think(ing)?",
    "effort",
    spelled("reasoning_effort", "enable_thinking", "thinking_(config|level|budget)"),
)
TOOLS = spelled("tools?", "tool_(use|calls?|calling)", "functions?", "function_call(s|ing)?")
TOOL_CHOICE = any_of(
    spelled("tool_choice", "function_calling_(config|mode)"), r"(forced?|forcing) (\w+ )?(tool|function)\w*"
)
OUTPUT_FORMAT = any_of(
    spelled("response_format", "response_mime_type", "response_(json_)?schema", "output_(format|config)"),
    spelled("json_(schema|object|mode)", "structured_outputs?", "controlled_generation"),
    r"(text|output_config)\.format",
    r"guided\w*",
)
TEMPLATE = any_of("jinja", "template", "raise_exception")
PATH_OF_A_TURN = r"\b(messages|contents|input)[.\[/]\d"
# Things that are no part of a request.
OUTSIDE_THE_REQUEST = any_of(
    *(
        "account",
        "organi[sz]ation",
        "project",
        "workspace",
        "tenant",
        "licen[cs]e",
        "permission",
        "access",
        "operation",
    ),
    *("region", "location", "country", "territory", "deployment", "endpoint", "throughput", "capacity", "memory"),
    *("decommission", "retired", "deprecat", "end of (its )?life", "expired", r"\b(un)?load", "version"),
    *("precondition", "header", r"\bbeta\b"),
)

# What no changed request may get round, or can

_POLICY = any_of(
    *(r"\bpolic(y|ies)", "moderat", "flagged", "safety", "guardrail", "content.filter", "violat(es|ion of)"),
    *("inappropriate", "harmful", "prohibited", "unsafe", "(?<!case.)sensitive", r"\brisk\b", "敏感"),
    *(r"\bblocked\b", "banned", "abuse", "copyright", "privacy"),
)
_BILLING = any_of(
    *(r"\bcredits?\b", "billing", "balance", "quota", "afford", "payment", "subscription", "spend", "usage limit"),
    *(r"(your|free|paid) (\w+ )?(plan|tier)", "(current|total|estimated) cost", "余额|欠费|额度"),
)
_ACCESS = any_of(spelled("api_key"), "(un|not )authori[sz]ed", "credentials", "access denied", "request signature")
_NO_MODEL = any_of(
    "(unknown|invalid|no such) model",
    r"model\W{1,8}(\S{1,200} ){0,2}(not found|does not exist)",
    "(provide a|no|default) chat template",
    "is (an? (image|embedding|audio)|not a chat) model",
)
# The request was taken, and the model's answer failed. A repair would blame an option for a chance event.
_FAILED_ANSWER = any_of(
    r"model('s)? ((response|output) )?(produced|generated|did not|failed to|became)",
    spelled("failed_generation"),
    "(while|during) generati(ng|on) (a |the )?(json )?response",
    "limit was reached",
)

_DOES_NOT_SUPPORT = r"(not|n't|no longer) support\w{0,4}\W{1,8}(\w{1,30}\W{1,8}){0,2}"
_IS_NOT_SUPPORTED = r" (is |are )?(currently )?(not (supported|enabled|available)|unsupported)"
# "No tool choice" and "no images of that size" leave the ability itself.
_NOT_QUALIFIED = r"(?![\w-]|\W+(choice|format|type|size|url|of|in|with|when|and|while|role|message|at once|larger)s?\b)"
NO_TOOLS = any_of(
    rf"{_DOES_NOT_SUPPORT}{TOOLS}{_NOT_QUALIFIED}(?! (use|call))",
    rf"(?<!parallel )(?<!strict )(?<!forced )\b{TOOLS}{_IS_NOT_SUPPORTED}"
    r"(?! (in|with|when|while|together)\b(?! (this|the) (\w+ )?model))",
    "endpoints.{0,20}support tool use",
    "enable-auto-tool-choice",
    "requires --jinja",
)
_IMAGE_PART = r"\b(image_url|input_image|image(?=['\"`]))"  # the type of a part, on any wire
NO_VISION = any_of(
    rf"{_DOES_NOT_SUPPORT}(images?( inputs?)?|vision|multi-?modal){_NOT_QUALIFIED}",
    rf"(image inputs?|images|vision|multi-?modal( \w+)?){_IS_NOT_SUPPORTED}"
    r"(?! (in|for) \W?(tool|role|assistant|system))",
    "not a (multi-?modal|vision|vlm)",
    r"(no|not have|lacks|without) (vision|multi-?modal|image)( input)? (capab|support)",
    r"model (only \w+|\w+ only) text\b",
    "(input modality|image input) is not",
    r"(incorrect|invalid|unsupported|unknown) (\w+ )?modal",
    rf"(not|n't) (accept|take)s? images?( inputs?)?{_NOT_QUALIFIED}(?! (over|above|that|from)\b)",
    "not supported for vision",
    rf"(unknown|unsupported|invalid) (\w+ ){{0,3}}(variant|type)\W{{1,4}}{_IMAGE_PART}",
    rf"{_DOES_NOT_SUPPORT}{_IMAGE_PART}{_NOT_QUALIFIED}",
    rf"{_IMAGE_PART}\W?{_IS_NOT_SUPPORTED}(?! (in|for) \W?(tool|role|assistant|system))",
    *("mmproj", "text-only", "only supported by certain models", "support image input"),
)
# A server that takes no image there may take one elsewhere.
TOOL_RESULT = spelled("tool_(result|message|output|call_output)", "function_(response|call_output)")
NEVER_REPAIRED = any_of(_POLICY, _BILLING, _ACCESS, _NO_MODEL, _FAILED_ANSWER)
