"""What the server gives a page to keep, and how much of it is believed when it comes back.

A page keeps each reply as a packed message, which holds the vendor's signatures. Vendor data goes into the next request
as it is, so a forged message could carry a system turn, a stored file's id or a call for the vendor to run. A message
that the secret does not prove therefore keeps only the kinds of vendor data that can do none of this.
"""

from __future__ import annotations

import hmac
import json
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from urllib.parse import unquote, urlsplit

from ..catalog.presets import PRESETS
from ..convert.signatures import pack_turn, read_packed
from ..values.base import VendorData
from ..values.errors import ConfigurationError, InvalidRequestError
from ..values.media import Media
from ..values.messages import ChatMessage, build_message
from ..values.parts import Opaque, Part, ToolCall, ToolResult

_UNTYPED_BLOCKS = {"toolCall", "toolResponse", "executableCode", "codeExecutionResult", "toolUse", "toolResult"}
_HARMLESS_FIELDS = {
    *("signature", "data", "thinking", "thought", "thoughtSignature", "redactedContent", "encrypted_content"),
    *("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content", "format"),
    *("provider_specific_fields", "type", "id", "status", "phase", "namespace", "caller", "summary", "content", "text"),
    *("refusal", "citations", "name", "input", "tool_use_id", "action", *_UNTYPED_BLOCKS),
}
_HARMLESS_TYPES = (
    *("thinking", "redacted_thinking", "reasoning", "reasoningText", "text", "custom_tool_call", "compaction"),
    *("server_tool_use", "web_search_tool_result", "web_search_call"),
)
_ROLE_OR_FILE_FIELD = re.compile(r"role$|file|s3|container|.+ur[il]$", re.IGNORECASE)
_FILE_TYPE = re.compile("file|image|audio|video|document|container")


class Signer:
    """Signs what a page is to send back, with HMAC-SHA256. With no secret it signs nothing and believes nothing."""

    def __init__(self, secret: str | bytes | None) -> None:
        if secret is not None and not (isinstance(secret, str | bytes) and secret.strip()):
            raise ConfigurationError(
                "secret must be a string or bytes, and not blank",
                hint="Make one with secrets.token_hex(), and give the same to every process of the server.",
            )
        self._key = secret.encode(errors="surrogatepass") if isinstance(secret, str) else secret
        self.has_secret = secret is not None

    def approval_id(self, call: ToolCall) -> str:
        """The id of a request for approval: the call's id, and the proof that this server asked about the call."""
        return f"{call.id}.{self._signature('approval', json.dumps([call.id, call.name, call.raw_arguments]))}"

    def has_asked(self, call: ToolCall, approval_id: str) -> bool:
        return self._proves(approval_id, self.approval_id(call))

    def pack(self, message: ChatMessage) -> str:
        packed = pack_turn(message)
        return f"{packed}.{self._signature('message', packed)}"

    def unpack(self, text: str, role: str, path: str) -> ChatMessage:
        packed, _, signature = text.partition(".")
        message = read_packed(packed, path)
        if message.role != role:
            raise InvalidRequestError(f"{path} holds a {message.role} message in place of the {role}'s")
        if self._proves(signature, self._signature("message", packed)):
            return message
        parts, native = _without_open_server_calls(_harmless_parts(message.parts)), _harmless_data(message.native)
        return build_message(role, parts, None, message.origin, native, message.shape)

    def _signature(self, purpose: str, text: str) -> str:
        signed = f"llmbridge.web {purpose}\n{text}".encode(errors="surrogatepass")
        return hmac.digest(self._key, signed, "sha256").hex() if self._key else ""

    def _proves(self, given: str, expected: str) -> bool:
        return self.has_secret and hmac.compare_digest(ascii(given), ascii(expected))


def call_id_in(approval_id: str) -> str:
    return approval_id.rpartition(".")[0]


def is_public_url(url: str) -> bool:
    """Whether it is an https URL at no provider's API, where it would name a file that the server's key can read."""
    host = _host(url)
    is_plain = re.match(r"https://[^\s\\]", url, re.IGNORECASE) and "\\" not in url
    return bool(is_plain and host and host not in _provider_hosts())


def _host(url: str) -> str:
    try:
        return unquote(urlsplit(url).hostname or "").encode("idna").decode().lower().rstrip(".")
    except ValueError:
        return ""


@cache
def _provider_hosts() -> set[str]:
    return {_host(provider.base_url or "") for provider in PRESETS.values()}


def _harmless_parts(parts: Iterable[Part]) -> list[Part]:
    kept: list[Part] = []
    for part in parts:
        native = _harmless_data(part.native)
        if isinstance(part, Opaque):
            if native == part.native and ("type" in part.data or part.data.keys() & _UNTYPED_BLOCKS):
                kept.append(part)
        elif not (isinstance(part, Media) and part.url and not is_public_url(part.url)):
            if isinstance(part, ToolResult) and not isinstance(part.content, str):
                part.content = tuple(_harmless_parts(part.content))
            part.native = native
            kept.append(part)
    return kept


def _without_open_server_calls(parts: list[Part]) -> list[Part]:
    """A vendor would run a call to its own tool that has no result, and would refuse a result that has no call."""

    def call_id(part: Part, kind: str, field: str) -> str | None:
        return str(part.data.get(field)) if isinstance(part, Opaque) and part.data.get("type") == kind else None

    calls = [call_id(part, "server_tool_use", "id") for part in parts]
    results = [call_id(part, "web_search_tool_result", "tool_use_id") for part in parts]
    called, answered = Counter(calls), Counter(results)
    ids = [result if call is None else call for call, result in zip(calls, results, strict=True)]
    return [part for part, id in zip(parts, ids, strict=True) if id is None or called[id] == answered[id]]


def _harmless_data(native: VendorData | None) -> VendorData | None:
    if native is None or native.fields.get("type", "text") not in _HARMLESS_TYPES:
        return None
    fields = {name: value for name, value in native.fields.items() if name in _HARMLESS_FIELDS and _is_harmless(value)}
    return VendorData(native.protocol, fields, native.issuer) if fields else None


def _is_harmless(value: object) -> bool:
    """Whether it names no role and no file, at any depth."""
    if isinstance(value, dict):
        is_suspect = any(map(_ROLE_OR_FILE_FIELD.match, value)) or _FILE_TYPE.search(str(value.get("type")))
        return not is_suspect and all(map(_is_harmless, value.values()))
    return not isinstance(value, list) or all(map(_is_harmless, value))
