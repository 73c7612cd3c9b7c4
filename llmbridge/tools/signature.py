"""A function's parameters as a JSON Schema and a validator, read from its signature and its docstring."""

from __future__ import annotations

import contextlib
import enum
import inspect
import re
import sys
import typing
from types import SimpleNamespace
from typing import Annotated, Any

import pydantic
from docstring_parser import DocstringStyle, ParseError, parse
from pydantic.fields import FieldInfo

from ..schema.types import UNSUPPORTED_TYPE, explain, schema_of
from ..schema.walk import has_union
from ..values.errors import ConfigurationError, ToolError
from ..values.json import Json, loads
from .unwrapping import Unwrapped

_CONSTANTS = (type(None), bool, int, float, str, enum.Enum, type(...))

_STYLES = (DocstringStyle.GOOGLE, DocstringStyle.NUMPYDOC, DocstringStyle.REST)
_TITLE = "(?:Args|Arguments|Params|Parameters|Other Parameters|Returns|Yields|Raises)"
_INDENTED = r"(?:\n*[ \t]+.*\n?)*"
# The sections about the signature, in those three styles. The parser alone would drop all prose that follows one.
_SIGNATURE_SECTIONS = re.compile(
    rf"^{_TITLE}:[ \t]*\n{_INDENTED}"
    rf"|^{_TITLE}\n-+\n(?:(?!.+\n---).*\n?)*"
    rf"|^:(?:param|parameter|arg|type|returns?|rtype|raises?)\b.*\n?{_INDENTED}",
    re.MULTILINE,
)


class Signature:
    """A function's parameters as a schema and a validator.

    It keeps no reference to the function, so that caching it keeps no closure alive.
    """

    def __init__(self, inner: Unwrapped, tool_name: str) -> None:
        self._tool_name, function = tool_name, inner.function
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            raise ConfigurationError(f"{tool_name} cannot be a tool: it has no signature; wrap it in a def") from None
        fields = getattr(function, "model_fields", {})  # a model's signature lacks its descriptions and factories
        self._parameters = [
            each.replace(default=fields.get(each.name, each.default))
            for each in parameters[inner.bound_count :]
            if each.name not in inner.bound_names
        ]
        closure = _closure(function)
        hints = [self._hint(parameter, function, closure) for parameter in self._parameters]
        try:
            self._model, self.schema = _build(self._parameters, hints)
        except UNSUPPORTED_TYPE:
            self._blame(hints)
            raise
        self._has_union = has_union(self.schema)
        self.description = self._describe(inner.doc, hints)

        self.written_hints: Json = dict(getattr(function, "__annotations__", {}))
        words = {
            word for hint in self.written_hints.values() if isinstance(hint, str) for word in re.findall(r"\w+", hint)
        }
        values = [*hints, *self.written_hints.values(), *(each.default for each in self._parameters)]
        self.holds_no_context = not words & closure.keys() and all(map(_is_context_free, values))

    def validate(self, arguments_text: str) -> Json:
        """The arguments, converted by the type hints and with their defaults. Raises ToolError."""
        try:
            model = self._model.model_validate_json(arguments_text)
        except pydantic.ValidationError as error:
            raise ToolError(f"invalid arguments: {explain(error)}") from None
        arguments = {
            parameter.name: value
            if field in model.model_fields_set or _has_field_default(parameter)
            else parameter.default  # the function's own object, not pydantic's copy
            for parameter, (field, value) in zip(self._parameters, model, strict=True)
        }
        if self._has_union:
            from ..schema.unions import union_problems

            if found := union_problems(loads(arguments_text), self.schema, arguments):
                raise ToolError(f"invalid arguments: {found[0]}")
        return arguments

    def split(self, arguments: Json) -> tuple[list[Any], Json]:
        """Validated arguments as positional and keyword ones."""
        keywords = dict(arguments)
        return [keywords.pop(each.name) for each in self._parameters if each.kind is each.POSITIONAL_ONLY], keywords

    def _refuse(self, parameter: inspect.Parameter, why: str) -> ConfigurationError:
        return ConfigurationError(
            f"{self._tool_name} cannot be a tool: its parameter {parameter.name!r} {why}",
            hint="Give it a type that JSON can hold, or hide it from the model by binding it with functools.partial.",
        )

    def _hint(self, parameter: inspect.Parameter, function: Any, closure: Json) -> Any:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise self._refuse(parameter, "takes any number of arguments, which a schema cannot name")
        if parameter.annotation is parameter.empty:
            return Any
        # One at a time: a bound parameter or the result may name a type that is imported only for type checkers.
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        names = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
        try:
            return typing.get_type_hints(holder, names, closure, include_extras=True)["hint"]
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise self._refuse(parameter, f"has a type hint that cannot be found at run time ({error})") from None

    def _blame(self, hints: list[Any]) -> None:
        for parameter, hint in zip(self._parameters, hints, strict=True):
            try:
                _build([parameter], [hint])
            except UNSUPPORTED_TYPE as error:
                why = re.split(r"\n|\. ", str(error))[0]
                raise self._refuse(parameter, f"has the type {hint!r}, which has no JSON Schema ({why})") from None

    def _describe(self, docstring: str, hints: list[Any]) -> str | None:
        """Put each parameter's description in the schema, and give the function's."""
        description, notes = read_docstring(docstring)
        for parameter, hint in zip(self._parameters, hints, strict=True):
            inline = [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, str)]
            if note := (inline[0] if inline else notes.get(parameter.name)):
                self.schema["properties"].get(parameter.name, {}).setdefault("description", note)
        return description


def _build(parameters: list[inspect.Parameter], hints: list[Any]) -> tuple[type[pydantic.BaseModel], Json]:
    # Fields go by aliases, since a parameter may have a name that pydantic reserves.
    fields: dict[str, Any] = {}
    for index, (parameter, hint) in enumerate(zip(parameters, hints, strict=True)):
        name = parameter.name
        alias = pydantic.Field(alias=name, validation_alias=name, serialization_alias=name)
        default = ... if parameter.default is parameter.empty else parameter.default
        is_field = isinstance(default, FieldInfo)  # left as the default, it would overrule the alias
        fields[f"field{index}"] = Annotated[hint, default, alias] if is_field else (Annotated[hint, alias], default)
    model = pydantic.create_model("Arguments", __config__=pydantic.ConfigDict(extra="forbid"), **fields)
    schema = schema_of(pydantic.TypeAdapter(model))
    schema.pop("title", None)
    return model, schema


def _has_field_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty or isinstance(parameter.default, FieldInfo)


def _closure(function: Any) -> Json:
    values = {}
    if inspect.isfunction(function):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                values[name] = cell.cell_contents
    return values


def _is_context_free(value: Any) -> bool:
    """Whether a hint or a default is made only of constants and module-level types."""
    if typing.get_origin(value) is not None:
        return all(map(_is_context_free, typing.get_args(value)))
    if isinstance(value, type):
        return "<locals>" not in value.__qualname__
    return value is Any or isinstance(value, _CONSTANTS)


def read_docstring(docstring: str) -> tuple[str | None, dict[str, str]]:
    """The function's description, and each parameter's."""
    text = inspect.cleandoc(docstring)
    notes: dict[str, str] = {}
    for style in _STYLES:
        with contextlib.suppress(ParseError, IndexError):  # IndexError: a field with no name
            notes |= {each.arg_name: each.description for each in parse(text, style).params if each.description}
    return re.sub(r"\n{3,}", "\n\n", _SIGNATURE_SECTIONS.sub("", text)).strip() or None, notes
