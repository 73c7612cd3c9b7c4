"""Hosts: where a cloud puts a wire's requests, and what it wraps them in. No I/O."""

from __future__ import annotations

import importlib

from ...values.errors import ConfigurationError, did_you_mean, importing
from .base import Host

HOSTS = {
    "bedrock": "bedrock.BedrockHost",
    "bedrock-invoke": "bedrock.InvokeHost",
    "vertex": "vertex.VertexHost",
    "vertex-raw": "vertex.RawPredictHost",
    "foundry": "foundry.FoundryHost",
}


def find_host(name: str | None) -> type[Host]:
    """Only the hosts that a program uses are imported."""
    if name is None:
        return Host
    if name not in HOSTS:
        raise ConfigurationError(f"unknown host {name!r}.{did_you_mean(name, HOSTS)}")
    module, kind = HOSTS[name].split(".")
    with importing():
        host: type[Host] = getattr(importlib.import_module(f"{__name__}.{module}"), kind)
    return host
