"""Where in a cloud a request goes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..values.errors import ConfigurationError, short_repr
from .providers import Provider

NO_PROJECT = "no_project"


class CloudLocation:
    """A region and a project. What neither arguments nor variables give is filled in later from the credentials."""

    def __init__(self, provider: Provider, region: str | None = None, project: str | None = None) -> None:
        self._provider = provider
        self.region = _as_region(region or first_value(provider.region_env))
        self.project = project or first_value(provider.project_env)
        self.given = self.region, self.project  # as they were before any credentials were asked
        self.needs_lookup = False  # the URL needs something that only the credentials can tell
        self.is_express = False  # a key stands for the project
        self.has_address = False  # the URL needs no region
        self.profile: Mapping[str, Any] = {}  # what the cloud's local configuration says of its hosts

    def learn(self, region: str | None = None, project: str | None = None) -> None:
        self.region = self.region or _as_region(region)
        self.project = self.project or project
        if region or project:
            self.needs_lookup = False

    def require_region(self) -> str:
        if not self.region:
            variables = " or ".join(self._provider.region_env)
            raise ConfigurationError(
                f"there is no region for {self._provider.name}: set {variables}, or pass region=",
                hint="Name the region in which your account has the model, such as us-east-1.",
            )
        return self.region

    def require_project(self) -> str:
        if not self.project:
            raise self.no_project()
        return self.project

    def no_project(self) -> ConfigurationError:
        variables = " or ".join(self._provider.project_env)
        return ConfigurationError(
            f"there is no project for {self._provider.name}: set {variables}, or pass project=",
            code=NO_PROJECT,
            hint="Name the project that pays for the calls, by its id or its number.",
        )


def names_its_region(model: str | None) -> bool:
    """Whether the id holds a region, as an ARN does, which no other may contradict."""
    return (model or "").startswith("arn:")


def first_set(variables: Iterable[str | None]) -> str | None:
    """The first of the variables that holds more than white space."""
    for variable in variables:
        if variable and os.environ.get(variable, "").strip():
            return variable
    return None


def first_value(variables: Iterable[str | None]) -> str | None:
    variable = first_set(variables)
    return variable and os.environ[variable].strip()


def _as_region(written: str | None) -> str | None:
    """A region becomes part of a host's name, where other characters could send the credentials elsewhere."""
    if not written:
        return None
    region = written.strip().lower()
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", region):
        raise ConfigurationError(
            f"the region must be a name such as us-east-1 or europe-west4; got {short_repr(written)}"
        )
    return region
