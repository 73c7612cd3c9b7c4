"""Reads a refusal beside the request that caused it: which of its fields, values and paths does the error name?"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from ...catalog.rules import EFFORTS, Rule
from ...tools.definition import Tool
from ...values.errors import LlmError
from ...values.json import Json
from ..request.prepare import RenderedRequest
from .vocabulary import any_of

Repair = tuple[Rule, ...]
"""Rules that are tried together."""


class SchemaGuess(Repair):
    """A repair for schemas that were refused as a whole. It says nothing of what other schemas would need."""


_LONGEST = 20_000  # characters that are read of one string
_MOST_READ = 6000  # characters of an error's own words
_MOST_SENTENCES = 100
_LONGEST_NAME = 200
_DEEPEST = 8  # wrappers around an error
_QUOTED_WORDS = 5  # so many words in a row from the conversation are a quotation
_QUOTABLE = 200_000  # characters at each end of a conversation in which a quotation is looked for
# An error's own words are under these keys. What is under any other may repeat the request.
_OWN_KEYS = {
    *("message", "msg", "error", "errors", "detail", "details", "description", "reason", "raw", "metadata"),
    *("innererror", "fieldviolations", "field", "param", "paths", "error_msg", "error_message", "errormessage"),
    *("provider_error", "originalerror", "cause"),
}
_VALIDATOR_LOCATION = r"""["']loc["']: ?[\[(]([^\])]{0,500})[\])]"""
_VALIDATOR_MESSAGE = r"""["']msg["']: ?(["'])(.{0,500}?)\1"""
_WORDS_OF_A_LITERAL = any_of(r"'(\\.|[^'\\])*'", r'"(\\.|[^"\\])*"', "True", "False", "None", r"\de[+-]\d")
_ECHOED_KEY = r"""[{,] ?\\?["']\w+\\?["'] ?:"""  # of a piece of the request that the error repeats
# Links, statuses, codes and positions hold words and numbers that are no part of the complaint.
_NOISE = any_of(
    r"https?://\S+",
    r"(?<=[a-z]) \(\d{4}\)$",
    r"\b(code|status|http|error)\W{0,3}[45]\d\d\b",
    r"^\W*[45]\d\d\b",
    r"\b(line|column|position) \d+",
    r"^none$|\bfallbacks=none\b",  # Python's word for nothing, and no level of reasoning
)
_TAKEN = any_of("supported", "allowed", "valid", "accepted", "available", "permitted", "possible")
_THINGS = any_of("values", r"param\w*", "fields", "arguments", "levels", "options", "types", "roles", "keys")
# These begin a list of what the server would take, which is no complaint about the things in it.
_ADVICE = any_of(
    rf"\b(?<!not ){_TAKEN} (\w+ ){{0,2}}{_THINGS}\b(?! (of|for) )",
    "expected one of",
    r"\b(please |\. )use\b",
    "did you mean",
)
# A plain word such as "stop" is a field's name after the first of these, or before the second.
_BEFORE_A_FIELD = (
    any_of("param(eter)?s?", "arguments?", "fields?", "property", "key", "option", "name") + "( supplied)?"
)
_AFTER_A_FIELD = any_of(
    *("param", "field", "argument", "option", "sequence", "is ", "are ", "must", "should", "cannot", "can't"),
    *("does ?n", "not ", "unsupported", "only", "[<>]", r"mode\b"),
)
_PATH = r"\b(?:messages|input|contents|system|tools)(?:[./]\w+|\[\w+\])+"
_SPAN = r"(?<![\w.-])(-?\d{1,20}(?:\.\d{1,20})?)(?:\.\.[.=]?|[-~])(\d{1,20}(?:\.\d{1,20})?)(?![\w-])"  # 0..1 or 0-1
_NUMBER = r"(?<![a-z0-9_.-])-?\d{1,20}(?:\.\d+)?(?![a-z0-9_-])"


class Refusal:
    """An error's words, without its wrappers and without what it only quotes from the conversation.

    `text` has all of them in lower case, and `complaint` those that come before any advice. `raw` is as it came.
    """

    def __init__(self, error: LlmError, rendered: RenderedRequest) -> None:
        self.error = error
        self.rendered = rendered
        self.request = rendered.request
        self.body = rendered.body
        self.repeats = 0  # how many refusals of this kind the call has already repaired
        self.param = "" if error.param in (None, "None") else str(error.param)[:_LONGEST_NAME].lower()
        sentences = list(dict.fromkeys(islice(_sentences(error.body or None), _MOST_SENTENCES))) or [error.message]
        self.raw = "\n".join(sentences)[:_MOST_READ]
        own = [self._without_quotations(each.lower()) for each in self.raw.split("\n")]
        own += [self.param, *_telling_code(error)]
        self.text = "\n".join(own)
        self.complaint = "\n".join(re.split(_ADVICE, each, maxsplit=1)[0] for each in own)

    @property
    def identity(self) -> str:
        """What stays the same when a server refuses the same thing again, less the id that each request gets."""
        return re.sub(r"(request|trace)[ _-]?id\W*[\w-]+", "", self.text)

    @property
    def kind(self) -> str:
        """What stays the same when a server refuses a like thing, in another place or at another value."""
        return re.sub(rf"\b([^\W\d]*\d\w*|{any_of(*EFFORTS[1:])}\b)", "", self.identity)

    def says(self, *patterns: str) -> bool:
        return re.search(any_of(*patterns), self.text) is not None

    def blames(self, *patterns: str) -> bool:
        """Whether the complaint has one of these words, as a whole word."""
        return re.search(rf"(?<![a-z0-9_]){any_of(*patterns)}(?![a-z0-9_])", self.complaint) is not None

    def position_of(self, field: str) -> int | None:
        """Where the complaint first names a field, in snake case, camel case or separate words.

        A name that is also a plain word, or a word of the caller's own, counts only where it is used as a field's.
        """
        words = re.findall(r"[a-z0-9$]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", field).lower())
        name = rf"(?<![a-z0-9_]){'[ _-]?'.join(map(re.escape, words))}(?![a-z0-9_])"
        as_field = [
            rf"{_BEFORE_A_FIELD}\W{{0,4}}{name}",
            rf"{name}[\"'`]? ?{_AFTER_A_FIELD}",
            rf"(?m:^(\w+\.)*{name}(:|$))",  # a validator's line begins with the path
        ]
        if field.lower() not in self._callers_words:
            is_plain_word = len(words) == 1 and field != "temperature"
            set_apart = [rf"[\"'`.]{name}", rf"{name}[\"'`:=]", rf": {name}(?m:\W*$)"]
            as_field += set_apart if is_plain_word else [name]
        found = re.search("|".join(as_field), self.complaint) if words else None
        return found.start() if found else None

    def names(self, *fields: str) -> bool:
        return any(self.position_of(field) is not None for field in fields)

    @cached_property
    def numbers(self) -> list[float]:
        """The numbers that it states, less those in paths and names."""
        text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", re.sub(_PATH, " ", self.text))
        text = re.sub(_SPAN, r"\1 to \2", text)
        return [float(each) for each in re.findall(_NUMBER, text)]

    def excludes_upper(self, bound: float) -> bool:
        """Whether it states this number as an upper bound that is itself outside the range."""
        number = _written(bound)
        is_outside = self.says(
            rf"{number} ?\(exclusive", rf", ?{number}\)", rf"((less|lower|smaller) than|<) ?{number}"
        )
        return is_outside and not self.says(rf"(limit|maximum) (of|is) {number}")

    def excludes_lower(self, bound: float) -> bool:
        number = _written(bound)
        return self.says(rf"{number} ?\(exclusive", rf"\({number},", rf"((greater|more|larger) than|>) ?{number}")

    @cached_property
    def located(self) -> list[str]:
        """All the text in the parts of the body that its paths lead to."""
        paths = re.findall(_PATH, self.text)
        nodes = [_deepest_object(self.body, re.findall(r"\w+", path)) for path in paths]
        return [text for node in nodes if node is not self.body for text in strings_in(node)]

    @cached_property
    def _callers_words(self) -> set[str]:
        """The names and single words that the caller chose, any of which may also be the name of a field."""
        schemas = [tool.parameters for tool in self.request.tools if isinstance(tool, Tool)]
        schemas += [self.request.output.schema or {}] if self.request.output else []
        names = [name for node in objects_in(schemas) for name in node.get("properties") or () if type(name) is str]
        names += [text for node in objects_in(schemas) for text in strings_in(node.get("enum"))]
        return {text.lower() for text in (*names, *self._callers_texts) if len(text) < 40}

    @cached_property
    def _callers_texts(self) -> list[str]:
        messages = self.request.messages
        texts = [self.request.model, *self.request.settings.get("stop", ())]
        texts += [text for each in messages for text in (each.content, each.name) if text]
        texts += [text for each in messages for call in each.calls for text in (call.id, call.name, call.raw_arguments)]
        tools = [tool for tool in self.request.tools if isinstance(tool, Tool)]
        return texts + [text for tool in tools for text in (tool.name, tool.description) if text]

    @cached_property
    def _conversation(self) -> str:
        said = " ".join(self._callers_texts)
        if len(said) > 2 * _QUOTABLE:
            said = f"{said[:_QUOTABLE]} {said[-_QUOTABLE:]}"
        return " ".join(["", *re.findall(r"\w+", said.lower()), ""])

    def _without_quotations(self, sentence: str) -> str:
        sentence = re.sub(_NOISE, " ", sentence).replace(" -> ", ".")  # some validators write a path so
        sentence = re.sub(r"be (a )?(strictly )?positive\b(?! integer)", "be greater than 0", sentence)
        if not (model := self.request.model.lower()).isalpha():
            sentence = re.sub(rf"(?<!\w){re.escape(model)}(?!\w)", "it", sentence)
        for quoted in re.findall(r"""(?<!\w)["'`]([^"'`]{2,200})["'`]""", sentence):
            if " " in quoted and f" {' '.join(re.findall(r'[a-z0-9_]+', quoted))} " in self._conversation:
                sentence = sentence.replace(quoted, " ")
        words = list(re.finditer(r"\w+", sentence))[:400]
        runs = zip(*(words[start:] for start in range(_QUOTED_WORDS)), strict=False)
        spans = [
            (run[0].start(), run[-1].end())
            for run in runs
            if f" {' '.join(word[0] for word in run)} " in self._conversation
        ]
        # A server puts its own words before a quotation. Where none come first, the conversation quotes the server.
        if spans and spans[0][0] == words[0].start():
            return sentence
        for start, end in spans:
            sentence = sentence[:start] + " " * (end - start) + sentence[end:]
        return sentence


def _written(number: float) -> str:
    return rf"(?<![\d.]){re.escape(f'{number:.15g}')}(\.0+)?(?![\d.]\d|\d)"


def _telling_code(error: LlmError) -> list[str]:
    code = str(error.code or "")[:_LONGEST_NAME].lower()
    return [] if re.search(r"error|exception|request|argument|^(\d*|none)$", code) else [code.replace("_", " ")]


def _sentences(value: Any, depth: int = 0) -> Iterator[str]:
    """An error's own words, through any gateway that put one error's JSON into the message of another."""
    if depth > _DEEPEST:
        return
    if isinstance(value, list | tuple):
        for item in value[:50]:
            yield from _sentences(item, depth + 1)
    elif isinstance(value, dict) and isinstance(value.get("loc"), list | tuple):
        yield f"{'.'.join(str(step) for step in value['loc'] if step != 'body')}: {value.get('msg', '')}"
    elif isinstance(value, dict):
        for key, item in value.items():
            if str(key).lower() in _OWN_KEYS:
                yield from _sentences(item, depth + 1)
    elif isinstance(value, str):
        yield from _unwrapped(value[:_LONGEST], depth)


def _unwrapped(text: str, depth: int) -> Iterator[str]:
    if start := re.search(r"""(\[\s*)?\{\s*["']""", text):
        end = max(text.rfind("}"), text.rfind("}]") + 1) + 1
        for parse in (_leading_json, _python_literal):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                inner, length = parse(text[start.start() :] if parse is _leading_json else text[start.start() : end])
                before = text[: start.start()].replace("\n", " ")
                is_of_fields = isinstance(inner, dict) and re.search(r"(?i)param\w*s\W*$", before)
                yield f"{before} {list(inner)}" if is_of_fields else before
                yield from _sentences(inner, depth + 1)
                yield from _sentences(text[start.start() + length :], depth + 1)
                return
    if locations := re.findall(_VALIDATOR_LOCATION, text):  # a list of validation errors that was cut, or is no literal
        messages = re.findall(_VALIDATOR_MESSAGE, text)
        for location, (_, message) in zip(locations, messages, strict=False):
            yield f"{'.'.join(re.findall(r'[A-Za-z0-9_]+', location)).removeprefix('body.')}: {message}"
        return
    yield re.sub(_ECHOED_KEY, " ", text)


def _leading_json(text: str) -> tuple[Any, int]:
    return json.JSONDecoder().raw_decode(text)


def _python_literal(text: str) -> tuple[Any, int]:
    # Python prints a warning for an escape that it does not know, and for some code that is no literal.
    known = re.sub(r"\\(.)", lambda escape: escape[0] if escape[1] in "\\'\"nt" else " ", text)
    if re.search("[a-zA-Z]", re.sub(_WORDS_OF_A_LITERAL, "", known)):
        raise ValueError("not a literal")
    return ast.literal_eval(known), len(text)


def _deepest_object(body: Json, steps: list[str]) -> Json:
    """Servers put the names of their own types into a path, so a step that leads nowhere is passed over."""
    node: Any = body
    found = body
    for step in steps:
        if isinstance(node, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(node):
            node = node[int(step)]
        elif isinstance(node, dict):
            node = next(
                (value for key, value in node.items() if key.lower() == step.replace("_", "")), node.get(step, node)
            )
        found = node if isinstance(node, dict) else found
    return found


def objects_in(value: Any) -> Iterator[Json]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
