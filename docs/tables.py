"""Rewrites the manual's generated tables from the code: `python -m docs.tables`."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import llmbridge
from llmbridge import LlmError, ModelProfile, Provider, WebSearch
from llmbridge.catalog.models import FAMILIES, family_profile
from llmbridge.catalog.presets import PRESETS
from llmbridge.catalog.rules import Rule
from llmbridge.translation.request.web_search import search_form
from llmbridge.translation.target import Endpoint, Target
from llmbridge.values.adjustments import CODES

PAGES = sorted(Path(__file__).parent.glob("*.md"))
Rows = Iterator[list[str]]


def code(*names: object) -> str:
    return ", ".join(f"`{name}`" for name in names if name)


def yes(flag: object) -> str:
    return "yes" if flag else ""


def adjustments() -> Rows:
    yield ["Code", "Lossy", "What happened"]
    for name, (lossy, meaning) in CODES.items():
        yield [code(name), yes(lossy), meaning]


def errors() -> Rows:
    def descendants(kind: type[LlmError]) -> Iterable[type[LlmError]]:
        for child in kind.__subclasses__():
            if child.__name__ in llmbridge.__all__:
                yield from (child, *descendants(child))

    yield ["Class", "`error_type`", "Meaning", "Retried", "Falls back"]
    for kind in descendants(LlmError):
        under = "" if LlmError in kind.__bases__ else f" (under {code(kind.__bases__[0].__name__)})"
        name, meaning = code(kind.__name__) + under, kind.__doc__ or ""
        yield [name, code(kind.error_type), meaning, yes(kind.retryable), yes(kind.falls_back)]


def providers() -> Rows:
    yield ["Name", "Wire", "Key", "Base URL", "Default model"]
    for row in PRESETS.values():
        key = code(*row.key_variables, row.bearer_env)
        key = "none" if not key else f"{key} (optional)" if row.key_optional else key
        wires, url = code(row.protocol, *row.other_protocols), code(*row.base_url_variables, row.base_url)
        yield [code(row.name), wires, key, url, code(row.default_model)]


def features() -> Rows:
    def targets(row: Provider) -> list[Target]:
        """An unknown model, each that the row has rules for, and some whose family decides."""
        endpoint = Endpoint(row.replace(base_url="http://localhost", base_url_env=None, region_env=()), None, None)
        of_families = ["gpt-5.4"] * (row.vendor == "openai" or row.name == "azure") + ["nova-2"] * (row.cloud == "aws")
        return [Target(endpoint, model) for model in ("unknown", *(row.model_profiles or ()), *of_families)]

    search = WebSearch()
    tests = {
        "Web search": lambda target: search_form(search, target.for_tools([search], None)),
        "Logprobs": lambda target: "logprobs" not in target.rules.refused_options,
        "Embeddings": lambda target: (
            target.provider.embedding_model or (target.provider.embedding_limits and target.adapter.embedding_format())
        ),
        "Token counts": lambda target: target.adapter.count_request(),
        "Batches": lambda target: target.provider.max_batch,
    }
    yield ["Name", *tests]
    for row in PRESETS.values():
        results = [[test(target) for target in targets(row)] for test in tests.values()]
        yield [code(row.name), *("yes" if all(has) else "some models" if any(has) else "" for has in results)]


def models() -> Rows:
    yield ["Family", "From", "Context", "Output", "Reasoning", "Refuses", "Forced tool", "Prefill"]
    for family, versions in FAMILIES.items():
        for version in versions:
            rules = family_profile(family, version)
            yield [
                code(family),
                "{}.{}".format(*version),
                *(f"{tokens:,}" if tokens else "" for tokens in (rules.context_window, rules.max_output_tokens)),
                "no" if rules.efforts == () else ", ".join(rules.efforts or ()),
                code(*rules.refuses or ()),
                (rules.forced_tool or "").replace("_", " "),
                {True: "yes", False: "no", None: ""}[rules.prefill],
            ]


def sources() -> Rows:
    families: dict[str | None, list[str]] = {}
    for family, versions in FAMILIES.items():
        families.setdefault(family_profile(family, max(versions)).source, []).append(family)
    yield ["Families", "Rules from"]
    for source, names in families.items():
        yield [code(*names), source or ""]


def names() -> Rows:
    def is_error(name: str) -> bool:
        return inspect.isclass(kind := getattr(llmbridge, name)) and issubclass(kind, LlmError)

    exports = [name for name in llmbridge.__all__ if not is_error(name)]
    yield ["Index", "Names"]
    yield ["[Arguments of `Client`](#client)", code(*inspect.signature(llmbridge.Client).parameters)]
    yield ["[Its members](#client)", code(*(name for name in dir(llmbridge.Client) if not name.startswith("_")))]
    yield ["Classes and functions", ", ".join(f"[{code(name)}][llmbridge.{name}]" for name in exports)]
    yield ["[Errors](errors.md)", code(*filter(is_error, llmbridge.__all__))]


def fields(kind: type) -> Rows:
    """Each field of a row, with the docstring that follows it."""
    yield ["Field", "Meaning"]
    for field, following in pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
        if isinstance(field, ast.AnnAssign):
            words = re.findall(r"'(\w+)'", ast.unparse(field.annotation))  # those of a Literal
            yield [code(field.target.id), following.value.value + (f" One of {code(*words)}." if words else "")]


def rules() -> Rows:
    yield ["Rule", "Meaning", "Choices"]
    for kind in Rule.__subclasses__():
        written = kind.__annotations__
        words = {name: re.findall(r"'(\w+)'", annotation) for name, annotation in written.items()}
        choices = " ".join(f"{code(name)}: {code(*each)}." for name, each in words.items() if each)
        yield [code(f"{kind.__name__}({', '.join(written)})"), " ".join((kind.__doc__ or "").split()), choices]


TABLES = {
    **{table.__name__: table for table in (adjustments, errors, names, providers, features, models, sources, rules)},
    "provider-fields": lambda: fields(Provider),
    "profile-fields": lambda: fields(ModelProfile),
}


def with_current_tables(page: str) -> str:
    def table(marker: re.Match[str]) -> str:
        head, *rows = TABLES[marker[1]]()
        lines = ["| " + " | ".join(row) + " |" for row in (head, ["---"] * len(head), *rows)]
        return "\n".join([f"<!-- table: {marker[1]} -->", "", *lines, "", "<!-- end -->"])

    return re.sub(r"<!-- table: ([\w-]+) -->.*?<!-- end -->", table, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(with_current_tables(path.read_text("utf-8")), "utf-8")
