"""A provider's error, on any wire, as an LlmError, with the wait and the sizes that its body states."""

from __future__ import annotations

import json
import re
from typing import Any

from ..catalog.errors import (
    DAILY_VIOLATION,
    ERROR_PATTERNS,
    LIMIT_FIELDS,
    OVERFLOW,
    QUOTA,
    RATE,
    TYPES_BY_CODE,
    WAIT_FIELDS,
    WAIT_OPENINGS,
    WORDS_AFTER_A_LIMIT,
    WORDS_BEFORE_A_LIMIT,
    ErrorPattern,
)
from ..values.errors import LlmError
from ..values.headers import (
    DURATION,
    LONGEST_CREDIBLE_WAIT,
    LONGEST_WAIT,
    seconds_in,
    seconds_until_reset,
    wait_in_headers,
    wait_until_reset,
)
from ..values.json import Json, standard_loads
from .fields import inner

_MESSAGE_LIMIT = 2000
_BY_STATUS = {
    401: "authentication",
    402: "quota",
    403: "permission",
    404: "not_found",
    407: "connection",
    408: "timeout",
    413: "context_length",
    429: "rate_limit",
    503: "overloaded",
    504: "timeout",
    529: "overloaded",
}

_WAIT_OPENING = (
    rf"\b(?:{'|'.join(WAIT_OPENINGS)}):? (?:(?:in|after|at|on|for|about|approximately|least|another) |~){{0,3}}"
)
_MOMENT = r"(\d{4}-\d\d-\d\d)(?:t| | at )(\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:z|utc|gmt|([+-]\d\d:\d\d))"

# Anthropic begins its message with the path, and a gateway's message may hold its upstream's whole error.
_PARAM_IN_WORDS = (
    r"""^([a-z]+(?:[._]\w+)+|temperature|system|tools|messages|thinking|stream): |["']param["']: ?["']([^"']+)"""
)

_MISSING_FILE = (
    r"(?i)\bfiles?(?: with)?(?: id)?\W{1,4}(?!(?:was|is|has|not|does|id|with)\b)([\w/-]+)"
    r"\W.{0,24}(?:not found|not exist|expired)|no such file(?: object)?: \W?([\w/-]+)"
)
_TOO_MANY_BYTES = (
    "The request has too many bytes. If it holds large files or images, pass upload_over=1_000_000 to the Client. "
    'Otherwise send less, or pass on_overflow="trim".'
)

_NUMBER = r"(\d[\d,]*)"
_STATED_LIMIT = (
    rf"{_NUMBER} (?:{'|'.join(WORDS_AFTER_A_LIMIT)})",
    rf"(?:{'|'.join(WORDS_BEFORE_A_LIMIT)})\D{{0,16}}{_NUMBER}",
)


def error_from_bytes(status: int, content: bytes, named: str = "") -> LlmError:
    """`named` is the kind of error as a header states it, which AWS follows with a colon and a namespace."""
    try:
        body = standard_loads(content)
    except ValueError:
        body = content.decode(errors="replace")
    return error_from_body(status, body, named.partition(":")[0])


def error_from_body(status: int, body: Any, named: str = "") -> LlmError:
    """`body` is parsed JSON in any vendor's shape, or the text of a page."""
    fields = _error_fields(body)
    if status < 300:
        stated = (_as_status(fields.get(name)) for name in ("status_code", "code", "status"))
        status = next(filter(None, stated), status)
    details = fields.get("details")
    details = [each for each in (details if isinstance(details, list) else [details]) if isinstance(each, dict)]
    found = [named, *(each.get(name) for each in details for name in ("error_code", "reason"))]
    found += [fields.get(name) for name in ("code", "type", "status")]
    codes = [code for code in found if isinstance(code, str | int) and code not in ("", "error")]
    message = _message(fields, body) or f"the server answered {status} with no explanation"
    words = "" if _quotes_request(fields) else message.lower()

    inner_codes = [inner(fields, "metadata").get("error_type"), inner(fields, "innererror").get("code")]
    all_codes = [str(code).lower() for code in (*codes, *inner_codes) if code]
    error_type = _presumed_type(status, all_codes)
    is_servers_page = error_type == "server" and not fields  # its advice to wait is meant for people
    wait = None if is_servers_page else wait_in_error(fields, details, words)
    known = None
    if any(DAILY_VIOLATION in str(each.get("violations")) for each in details):
        error_type = QUOTA
    elif error_type != QUOTA:
        known = next((row for row in ERROR_PATTERNS if _holds(row, error_type, all_codes, words, wait)), None)
    error_type = known.error_type if known else error_type

    request_id = body.get("request_id") if isinstance(body, dict) else None
    error = LlmError(
        status,
        error_type,
        message,
        retryable=False if known and known.is_final else None,
        code=next((code for code in codes if not _as_status(code)), codes[0] if codes else None),
        body=body,
        retry_after=wait,
        request_id=request_id if isinstance(request_id, str) else None,
        hint=(known and known.hint) or _hint_about_files(status, error_type, message),
    )
    error.param = _param(fields, details, message)
    return error


def _hint_about_files(status: int, error_type: str, message: str) -> str | None:
    if status == 413 and error_type == OVERFLOW:
        return _TOO_MANY_BYTES
    if missing := missing_file(status, message):
        return f"The file {missing} was deleted, has expired or belongs to another key. Attach it again as a File."
    return None


def missing_file(status: int | None, message: str) -> str | None:
    """The id of the file that an error says is not there."""
    found = re.search(_MISSING_FILE, message) if status in (400, 403, 404) else None
    return (found[1] or found[2]) if found else None


def _param(fields: Json, details: list[Json], message: str) -> str | None:
    """The field that the error names, in any vendor's place for that."""
    problems = fields.get("detail") or inner(fields, "message").get("detail")
    problems = [each for each in problems if isinstance(each, dict)] if isinstance(problems, list) else []
    steps = [each["loc"] for each in problems if isinstance(each.get("loc"), list)]
    violations = [
        each for detail in details if isinstance(listed := detail.get("fieldViolations"), list) for each in listed
    ]
    in_words = re.search(_PARAM_IN_WORDS, message)
    found = [fields.get("param"), *(".".join(str(step) for step in each if step != "body") for each in steps)]
    found += [each.get("field") for each in violations if isinstance(each, dict)]
    found += in_words.groups() if in_words else ()
    return next((each[:_MESSAGE_LIMIT] for each in found if each and isinstance(each, str)), None)


def _presumed_type(status: int, codes: list[str]) -> str:
    """The type of an error that no pattern matches."""
    if status >= 400:
        return _BY_STATUS.get(status, "server" if status >= 500 else "invalid_request")
    return next((kind for code in codes for kind, known in TYPES_BY_CODE.items() if code in known), "server")


def _holds(row: ErrorPattern, presumed_type: str, codes: list[str], words: str, wait: float | None) -> bool:
    if row.instead_of not in (None, presumed_type):
        return False
    if row.refills and wait is not None and wait <= LONGEST_WAIT:
        return False
    if any(code in row.codes for code in codes):
        return True
    if row.error_type == OVERFLOW and presumed_type == RATE:  # a limit for a minute is often worded like an overflow
        return False
    return any(phrase in words for phrase in row.words)


def _quotes_request(fields: Json) -> bool:
    """A list of validation errors repeats the caller's input, which may hold any words."""
    return isinstance(fields.get("detail") or inner(fields, "message").get("detail"), list)


def _error_fields(body: Any) -> Json:
    if isinstance(body, list) and body:  # Google wraps errors in a list on some routes
        body = body[0]
    if not isinstance(body, dict):
        return {}
    error = body.get("error")
    if isinstance(error, dict):
        return error
    return {"message": error, **body} if error else body


def _as_status(value: object) -> int | None:
    return int(str(value)) if re.fullmatch("[45][0-9][0-9]", str(value)) else None


def _message(fields: Json, body: Any) -> str:
    said = fields.get("message") or fields.get("Message") or fields.get("detail") or body
    if not isinstance(said, str):
        said = json.dumps(said, ensure_ascii=False, separators=(",", ":")) if said else ""  # 1e999 reads as infinity
    elif said is body:  # a proxy's page
        said = " ".join(re.sub(r"<[^<>]*>", " ", said[:50_000]).split())
    if upstream := inner(fields, "metadata").get("raw"):  # OpenRouter's own message says little
        said = f"{said}: {upstream}"
    return said if len(said) <= _MESSAGE_LIMIT else said[:_MESSAGE_LIMIT].rpartition(" ")[0] + " ..."


def wait_in_error(fields: Json, details: list[Json], message: str) -> float | None:
    """Seconds, from a field if there is one, or else from the message, which is in lower case."""
    metadata = inner(fields, "metadata")  # OpenRouter's
    written = inner(fields, "headers") or inner(metadata, "headers")
    headers = {name.lower(): str(value) for name, value in written.items()}
    holders = (*details, *(inner(each, "metadata") for each in details), fields, metadata)
    waits = (
        *(seconds_until_reset(str(each[name]), {}) for each in holders for name in WAIT_FIELDS if name in each),
        wait_in_headers(headers),
        _wait_in_words(message),
        wait_until_reset(headers),
    )
    return next((wait for wait in waits if wait is not None and wait <= LONGEST_CREDIBLE_WAIT), None)


def _wait_in_words(message: str) -> float | None:
    """From a duration, or from a moment that names its zone."""
    message = re.sub(r"\b(?:an?|one) (?=second|minute|hour|day)", "1 ", message)
    if duration := re.search(f"{_WAIT_OPENING}({DURATION})", message):
        return seconds_in(duration[1])
    if moment := re.search(_WAIT_OPENING + _MOMENT, message):
        return seconds_until_reset(f"{moment[1]}T{moment[2]}{moment[3] or 'Z'}", {})
    return None


def stated_sizes(error: LlmError) -> tuple[int, int]:
    """The limit and the request's size, or 0."""
    details = error.body.get("error") if isinstance(error.body, dict) else None
    limit, used = map((details if isinstance(details, dict) else {}).get, LIMIT_FIELDS)
    if type(limit) is int and type(used) is int:
        return limit, used
    text = error.message.lower()
    stated = next(filter(None, (re.search(pattern, text) for pattern in _STATED_LIMIT)), None)
    numbers = map(_number, re.findall(rf"(?<![\w.-]){_NUMBER}(?![\w-])", text))
    return _number(stated[1]) if stated else 0, max(numbers, default=0)


def _number(text: str) -> int:
    return int(text.replace(",", "")[:12])
