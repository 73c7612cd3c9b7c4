"""Where Bedrock serves a model, and counts its tokens."""

from __future__ import annotations

import re
from urllib.parse import quote

from ...values.errors import malformed
from ...values.json import Json
from ..base import CountRequest, only

_FIELDS = ("messages", "system", "toolConfig", "additionalModelRequestFields")
_GEOGRAPHY = re.compile(r"^(us|eu|apac|jp|au|ca|in|us-gov|global)\.")


def model_url(base_url: str, model: str, method: str, safe: str = "") -> str:
    """`safe` has the characters that the wire's own SDK leaves unescaped."""
    if not model.strip("."):
        raise malformed("model", "an id that a URL can hold", model)
    return f"{base_url}/model/{quote(model, safe=safe)}/{method}"


def count_request(base_url: str, model: str, body: Json) -> CountRequest:
    return counting(base_url, model, {"converse": only(body, _FIELDS)})


def counting(base_url: str, model: str, request: Json) -> CountRequest:
    """It takes a model's own id, and not that of an inference profile."""
    own_id = _GEOGRAPHY.sub("", model.rpartition(":inference-profile/")[2])
    return CountRequest(model_url(base_url, own_id, "count-tokens"), {"input": request}, "inputTokens")
