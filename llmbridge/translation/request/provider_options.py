"""A vendor's own fields, merged into the body for the provider or the protocol that they name."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...catalog.presets import PRESETS
from ...values.errors import InvalidRequestError, did_you_mean
from ...values.jsontext import Json, merged
from ..repair.report import Report
from ..target import Target


def resumes_conversation(given: Mapping[str, Mapping[str, Any]] | None, target: Target) -> bool:
    """Whether the target's own fields go on with a conversation that the server holds."""
    own = (target.protocol, target.provider.name.lower())
    return any(name.strip().lower() in own and target.adapter.resumes(fields) for name, fields in (given or {}).items())


def with_provider_options(
    body: Json, given: Mapping[str, Mapping[str, Any]], target: Target, providers: Collection[str], report: Report
) -> Json:
    """`providers` names all of the client's own. Every name is judged here, and nowhere else."""
    own = dict.fromkeys((target.protocol, target.provider.name.lower()))
    by_name = {name.strip().lower(): fields for name, fields in given.items()}
    known = [*own, *PRESETS, *(name.lower() for name in providers)]
    for name in sorted(by_name.keys() - set(known)):
        if advice := did_you_mean(name, known, cutoff=0.85):
            raise InvalidRequestError(f"provider_options names no provider {name!r}.{advice}")
        # It may be another client's own Provider, but more likely it is a field that lacks its provider's name.
        why = f"no provider here has that name; a field goes under one, as in {{{target.provider.name!r}: {{...}}}}"
        report.add("option_dropped", f"provider_options.{name}", why)
    for name in own:
        try:
            body = merged(body, dict(by_name.get(name, {})))
        except RecursionError:
            raise InvalidRequestError(f"provider_options.{name} is nested too deeply, or contains itself") from None
    body, lost = target.host.adopt_options(body, by_name)
    for path in lost:
        report.add("option_dropped", f"provider_options.{path}", f"{target.name} is asked on a wire that lacks it")
    return body
