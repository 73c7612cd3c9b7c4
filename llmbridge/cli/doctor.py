"""`llmbridge doctor`."""

from __future__ import annotations

import argparse

from ..catalog.location import NO_PROJECT
from ..client.client import Client
from ..client.core import core_of
from ..values.errors import LlmError, UnsupportedError, did_you_mean
from .terminal import client_for, show

_STEPS = ("configuration", "reachability", "TLS", "key", "model", "reply")
_TIMEOUT_SECONDS = 10
_REPLY_SECONDS = 120  # a local server may have to load the model


class _Failure(Exception):
    """A step of the check that failed, with what to do about it."""

    def __init__(self, step: str, problem: str, remedy: str) -> None:
        self.step, self.problem, self.remedy = step, problem, remedy


def doctor(arguments: argparse.Namespace) -> int:
    """Check a setup step by step, and name the first thing that is wrong."""
    findings: dict[str, str] = {}
    failure = None
    try:
        with _configured(arguments) as client:
            _examine(client, findings)
    except _Failure as found:
        failure = found
    for step in _STEPS:
        if failure and step == failure.step:
            show(f"FAIL {step}: {failure.problem}\n     remedy: {failure.remedy}")
            return 1
        show(f"ok   {step}: {findings[step]}" if step in findings else f"--   {step}: not checked")
    return 0


def _configured(arguments: argparse.Namespace) -> Client:
    try:
        return client_for(arguments).with_options(max_retries=0, timeout=_TIMEOUT_SECONDS, on_unsupported="adjust")
    except LlmError as error:
        raise _Failure("configuration", error.message, error.hint) from None


def _examine(client: Client, findings: dict[str, str]) -> None:
    """Two requests show it all: the list of models, and one short reply."""
    try:
        url = _chat_url(client)
    except LlmError as error:
        raise _Failure("configuration", error.message, error.hint) from None
    findings["configuration"] = f"{client.provider}/{client.model}, by {client.protocol} at {url}"
    listed: list[str] | None = None
    has_answered = True
    try:
        listed = client.list_models()
    except UnsupportedError:  # the reply alone shows what the list would have
        has_answered = False
    except LlmError as error:
        if error.code in ("certificate", "tls"):
            findings["reachability"] = "connected"
        if error.status_code is None:  # any other answer may only mean that the server lists no models
            raise _diagnosis(error, client, None) from None
    if has_answered:
        _note_connection(url, findings)
    is_listed = bool(listed and {client.model, f"{client.model}:latest"} & set(listed))
    if is_listed:
        findings["model"] = "listed by the server"
    try:
        reply = client.chat("Say OK.", max_tokens=16, timeout=_REPLY_SECONDS)
    except LlmError as error:
        if error.status_code:
            _note_connection(url, findings)
        raise _diagnosis(error, client, listed, is_listed) from None
    _note_connection(url, findings)
    findings["key"] = "accepted, or not needed"
    findings.setdefault("model", f"not listed, and {reply.model} answered for it")
    findings["reply"] = f"{reply.text.strip()[:60]!r}, {reply.usage.total_tokens} tokens"


def _chat_url(client: Client) -> str:
    try:
        return client.prepare("Hello.").url
    except LlmError as error:
        if error.code != NO_PROJECT:
            raise
    try:
        client.list_models()  # the credentials may know the project, and only a request asks them
    except LlmError as error:
        if error.status_code is None:
            raise
    return client.prepare("Hello.").url


def _note_connection(url: str, findings: dict[str, str]) -> None:
    findings["reachability"] = "the server answers"
    findings["TLS"] = "the certificate is trusted" if url.startswith("https:") else "not used"


def _diagnosis(error: LlmError, client: Client, listed: list[str] | None, is_listed: bool = False) -> _Failure:
    problem = f"{error.message} (HTTP {error.status_code})" if error.status_code else error.message
    kind = error.error_type
    if kind == "configuration":
        return _Failure("configuration", problem, error.hint)
    if error.code in ("certificate", "tls"):
        return _Failure("TLS", problem, error.hint)
    if kind in ("connection", "timeout") and error.status_code is None and (listed is None or error.code):
        return _Failure("reachability", problem, error.hint)
    if kind in ("authentication", "permission", "quota"):
        return _Failure("key", problem, error.hint)
    names_model = error.code == "model_not_found" or "model" in error.message.lower().replace("/models/", "")
    if (
        kind in ("not_found", "invalid_request")
        and not is_listed
        and (names_model or (core_of(client).route.target.adapter.has_model_in_url and listed))
    ):
        nearest = did_you_mean(client.model or "", listed or ())
        return _Failure("model", problem, f"`llmbridge models` lists the ids.{nearest}")
    if kind in ("not_found", "protocol") or error.status_code == 405:
        remedy = "Check --base-url (OpenAI's wires usually need /v1), and try a provider of another protocol with -p."
        return _Failure("reply", f"the server does not speak the protocol {client.protocol} here: {problem}", remedy)
    return _Failure("reply", f"{kind}: {problem}", error.hint)
