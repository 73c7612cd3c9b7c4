"""The short commands: `llmbridge models`, `providers` and `convert`."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

from ..catalog.presets import PRESETS
from ..catalog.providers import Provider
from ..convert import request, response
from ..convert.detection import is_request
from ..runtime.auth.base import variable_with_key
from ..translation.history.inputs import load_messages
from ..values.errors import InvalidRequestError
from .terminal import client_for, note, show, show_json


def models(arguments: argparse.Namespace) -> int:
    """List the server's models."""
    with client_for(arguments) as client:
        for id in client.list_models():
            show(id)
    return 0


def providers(arguments: argparse.Namespace) -> int:
    """List the built-in providers, and which have a key."""
    show(f"{'PROVIDER':18}{'DEFAULT MODEL':20}KEY")
    for provider in PRESETS.values():
        show(f"{provider.name:18}{provider.default_model or '-':20}{_key_status(provider)}")
    return 0


def _key_status(provider: Provider) -> str:
    if variable := variable_with_key(provider):
        return f"set ({variable})"
    if provider.region_env:  # asking a cloud's chain may take the network, which is for `doctor`
        return f"the cloud's own credentials, or {provider.key_variables[0]}"
    return "not needed" if provider.key_optional else f"missing ({provider.key_variables[0]})"


def convert(arguments: argparse.Namespace) -> int:
    """Convert a request or a reply to another protocol; with -p, for that provider's model."""
    is_piped = arguments.file == "-"
    content = sys.stdin.buffer.read() if is_piped else Path(os.path.expanduser(arguments.file)).read_bytes()
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(
            f"{'standard input' if is_piped else arguments.file} is not valid JSON: {error}",
            hint="Give the JSON body of one request or one reply, saved as UTF-8 or UTF-16.",
        ) from None
    if isinstance(body, dict) and is_request(body):
        if body.keys() == {"version", "messages"}:  # a stored history
            body = {"messages": load_messages(content)}
        model = client_for(arguments).model if "provider" in arguments else None
        body, adjustments = request(body, to=arguments.to, source=arguments.source, model=model)
        for adjustment in adjustments:
            note(f"{'lossy' if adjustment.lossy else 'adjusted'}: {adjustment}")
    else:
        body = response(body, to=arguments.to, source=arguments.source)
    show_json(body)
    return 0
