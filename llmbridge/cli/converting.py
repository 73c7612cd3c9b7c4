"""`llmbridge convert`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from ..convert import request, response
from ..errors import InvalidRequestError
from .terminal import note, show_json


def convert(arguments: argparse.Namespace) -> int:
    """Convert a request or a reply to another protocol."""
    is_piped = arguments.file == "-"
    content = sys.stdin.buffer.read() if is_piped else Path(arguments.file).expanduser().read_bytes()
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(
            f"{'standard input' if is_piped else arguments.file} is not valid JSON: {error}",
            hint="Give the JSON body of one request or one reply, saved as UTF-8 or UTF-16.",
        ) from None
    if isinstance(body, dict) and "messages" in body:
        body, adjustments = request(body, to=arguments.to, source=arguments.source, model=arguments.model)
        for adjustment in adjustments:
            note(f"{'lossy' if adjustment.lossy else 'adjusted'}: {adjustment}")
    else:
        body = response(body, to=arguments.to, source=arguments.source)
    show_json(body)
    return 0
