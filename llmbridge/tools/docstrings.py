"""What a docstring tells a model."""

from __future__ import annotations

import contextlib
import inspect
import re

from docstring_parser import DocstringStyle, ParseError, parse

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


def read_docstring(docstring: str) -> tuple[str | None, dict[str, str]]:
    """The function's description, and each parameter's."""
    text = inspect.cleandoc(docstring)
    notes: dict[str, str] = {}
    for style in _STYLES:
        with contextlib.suppress(ParseError, IndexError):  # IndexError: a field with no name
            notes |= {each.arg_name: each.description for each in parse(text, style).params if each.description}
    return re.sub(r"\n{3,}", "\n\n", _SIGNATURE_SECTIONS.sub("", text)).strip() or None, notes
