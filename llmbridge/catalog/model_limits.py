"""The windows and output limits in model_limits.json, which scripts/generate_model_limits.py writes.

A plain call never loads them. They may be wrong, so no request is clamped or refused by them.
"""

from __future__ import annotations

import json
from functools import cache
from importlib.resources import files

from .models import without_geography
from .profiles import ModelProfile
from .providers import Provider


@cache
def _table() -> dict[str, dict[str, list[int | None]]]:
    table: dict[str, dict[str, list[int | None]]] = json.loads(
        files(__package__).joinpath("model_limits.json").read_bytes()
    )
    return table


def listed_limits(provider: Provider, model: str) -> ModelProfile:
    """The model's limits at this provider, as far as the table has them."""
    rows = _table().get(provider.vendor_name, {})
    name = model.lower()
    last = name.rpartition("/")[2]  # of an ARN or a resource's path
    spellings = name, last, without_geography(last)
    window, output = next((rows[each] for each in spellings if each in rows), (None, None))
    return ModelProfile(context_window=window, max_output_tokens=output)
