"""Drops and renames the fields of a written body, as the target's rules say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...catalog.rules import DropField, RenameField
from ...values.json import Json, merged
from ..report import AdjustmentLog
from ..target import Target


def edit_body(body: Json, target: Target, report: AdjustmentLog) -> Json:
    """Nothing is changed in place, since a body shares its dicts with the caller's tools and messages."""
    for rule in target.rules.body_edits:
        body = _drop(body, rule, target, report) if isinstance(rule, DropField) else _rename(body, rule, target, report)
    return body


def _drop(body: Json, rule: DropField, target: Target, report: AdjustmentLog) -> Json:
    removed: list[Any] = []
    rest: Json = _without(body, rule.path.split("."), removed)
    if removed and not rule.quiet:
        code = "option_dropped" if rule.lossy else "vendor_data_omitted"
        report.add(code, rule.path, f"{target.name} refuses this field, so it is left out")
    return rest


def _rename(body: Json, rule: RenameField, target: Target, report: AdjustmentLog) -> Json:
    removed: list[Any] = []
    rest: Json = _without(body, rule.old.split("."), removed)
    if not removed:
        return body
    moved = removed[0]
    for name in reversed(rule.new.split(".")):
        moved = {name: moved}
    if not rule.quiet:
        report.add("field_renamed", rule.old, f"{target.name} takes it as {rule.new}")
    return merged(rest, moved)


def _without(value: Any, path: Sequence[str], removed: list[Any]) -> Any:
    """`value` less what is at `path`, which is added to `removed`."""
    step, rest = path[0], path[1:]
    if step == "*":
        return [_without(item, rest, removed) for item in value] if isinstance(value, list | tuple) else value
    if not isinstance(value, dict) or step not in value:
        return value
    if rest:
        return {**value, step: _without(value[step], rest, removed)}
    value = dict(value)
    removed.append(value.pop(step))
    return value
