"""A provider's error, on any wire, as the LlmError that says what to do about it."""

from __future__ import annotations

import re
from typing import Any

from ..catalog.wordings import DAILY_VIOLATION, OVERFLOW, QUOTA, RATE, TYPES_BY_CODE, WORDINGS, Wording
from ..values.errors import LlmError
from ..values.headers import LONGEST_WAIT
from ..values.jsontext import Json, standard_dumps, standard_loads
from .fields import inner
from .waits import wait_in_error

_MESSAGE_LIMIT = 2000
_BY_STATUS = {
    401: "authentication",
    402: "quota",
    403: "permission",
    404: "not_found",
    407: "connection",
    408: "timeout",
    429: "rate_limit",
    503: "overloaded",
    504: "timeout",
    529: "overloaded",
}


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
    wording = None
    if any(DAILY_VIOLATION in str(each.get("violations")) for each in details):
        error_type = QUOTA
    elif error_type != QUOTA:
        wording = next((row for row in WORDINGS if _holds(row, error_type, all_codes, words, wait)), None)

    request_id = body.get("request_id") if isinstance(body, dict) else None
    return LlmError(
        status,
        wording.error_type if wording else error_type,
        message,
        retryable=False if wording and wording.is_final else None,
        code=next((code for code in codes if not _as_status(code)), codes[0] if codes else None),
        body=body,
        retry_after=wait,
        request_id=request_id if isinstance(request_id, str) else None,
        hint=wording.hint if wording else None,
    )


def _presumed_type(status: int, codes: list[str]) -> str:
    """The type of an error that no wording matches."""
    if status >= 400:
        return _BY_STATUS.get(status, "server" if status >= 500 else "invalid_request")
    return next((kind for code in codes for kind, known in TYPES_BY_CODE.items() if code in known), "server")


def _holds(row: Wording, presumed_type: str, codes: list[str], words: str, wait: float | None) -> bool:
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
        said = standard_dumps(said) if said else ""
    elif said is body:  # a proxy's page
        said = " ".join(re.sub(r"<[^<>]*>", " ", said[:50_000]).split())
    if upstream := inner(fields, "metadata").get("raw"):  # OpenRouter's own message says little
        said = f"{said}: {upstream}"
    return said if len(said) <= _MESSAGE_LIMIT else said[:_MESSAGE_LIMIT].rpartition(" ")[0] + " ..."
