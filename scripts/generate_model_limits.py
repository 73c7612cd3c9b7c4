"""Rewrites llmbridge/catalog/model_limits.json, and the notices beside it, from litellm's table and genai-prices.

    python -m pip download --no-deps --dest /tmp/wheels litellm
    python -m scripts.generate_model_limits /tmp/wheels/litellm-*.whl

litellm is only read, and never installed. genai-prices is the `cost` extra, and gives OpenRouter's windows.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from genai_prices.data import providers

from llmbridge.catalog import model_limits
from llmbridge.catalog.models import without_geography

TABLE = Path(model_limits.__file__).with_suffix(".json")
# litellm's name for a provider, and ours. A local server has no row, since its window is a setting.
VENDORS = {
    **{name: name for name in ("openai", "anthropic", "gemini", "azure", "bedrock", "deepseek", "groq", "mistral")},
    **{name: name for name in ("openrouter", "xai", "cerebras", "dashscope", "moonshot", "zai", "deepinfra")},
    **{name: name for name in ("perplexity", "nebius", "baseten", "novita", "sambanova", "minimax")},
    **dict.fromkeys(("vertex_ai", "vertex_ai-language-models", "vertex_ai-anthropic_models"), "vertex"),
    "bedrock_converse": "bedrock",
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "nvidia_nim": "nvidia",
    "together_ai": "together",
    "vercel_ai_gateway": "vercel",
}
WITH_PRICE_BANDS = ("azure", "bedrock", "openai")  # there, a slash marks the row of a region or a tier
Row = tuple[str, str, int | None, int | None]  # the vendor, the model, its window and its output limit


def rows_of_litellm(table: dict[str, Any]) -> Iterator[Row]:
    for key, row in table.items():
        source = row.get("litellm_provider", "")
        if source not in VENDORS or row.get("mode") not in ("chat", "responses"):
            continue
        model = key.removeprefix(source.partition("-")[0].removesuffix("_converse") + "/")
        if not (VENDORS[source] in WITH_PRICE_BANDS and "/" in model):
            yield VENDORS[source], model, tokens(row.get("max_input_tokens")), tokens(row.get("max_output_tokens"))


def rows_of_openrouter() -> Iterator[Row]:
    [openrouter] = [each for each in providers if each.id == "openrouter"]
    return (("openrouter", model.id, tokens(model.context_window), None) for model in openrouter.models)


def tokens(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and value > 0 else None


def as_json(rows: list[Row]) -> str:
    """One model on each line. The first row for a model holds, and a geography that changes nothing is left out."""
    table: dict[str, dict[str, list[int | None]]] = defaultdict(dict)
    for vendor, model, *limits in rows:
        if any(limits):
            table[vendor].setdefault(model.lower(), limits)
    sections = []
    for vendor, models in sorted(table.items()):
        lines = [
            f"{json.dumps(model)}: {json.dumps(limits)}"
            for model, limits in sorted(models.items())
            if (bare := without_geography(model)) == model or models.get(bare) != limits
        ]
        sections.append(f'"{vendor}": {{\n' + ",\n".join(lines) + "\n}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main(wheel: Path) -> None:
    with ZipFile(wheel) as archive:
        table = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
        licence = archive.read(next(name for name in archive.namelist() if name.endswith("info/licenses/LICENSE")))
    prices = distribution("genai-prices")
    notices = (
        f"{TABLE.name} is generated from these two sources, under their licences.\n",
        f"== litellm {wheel.name.split('-')[1]}, https://github.com/BerriAI/litellm\n",
        licence.decode().strip() + "\n",
        f"== genai-prices {prices.version}, https://github.com/pydantic/genai-prices\n",
        prices.read_text("licenses/LICENSE").strip() + "\n",
    )
    TABLE.write_text(as_json([*rows_of_litellm(table), *rows_of_openrouter()]), "utf-8")
    TABLE.with_suffix(".LICENSE").write_text("\n".join(notices), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
