"""One sample, in a process of its own: `worker NAME BASE_URL COUNT` prints one figure for that many texts.

For a contender, that is its CPU seconds. The other names are those of the functions that measure llmbridge alone.
"""

import base64
import json
import runpy
import sys
import time
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

MODEL = "text-embedding-3-small"
DIMENSIONS = 1536
MOST_TEXTS = 2048  # in one request
LATENCY = 0.2  # seconds, under the path /slow
SLOW_TEXTS = 32  # in one request there

Embed = Callable[[list[str]], Sequence[Sequence[float]]]


def in_parts(embed: Embed) -> Embed:
    """What a caller writes around a client that sends one request."""
    return lambda texts: [
        vector for start in range(0, len(texts), MOST_TEXTS) for vector in embed(texts[start : start + MOST_TEXTS])
    ]


def floor(base_url: str) -> Embed:
    import httpx

    client = httpx.Client(base_url=base_url, timeout=600)

    def embed(texts: list[str]) -> list[list[float]]:
        response = client.post("/embeddings", json={"model": MODEL, "input": texts, "encoding_format": "base64"})
        data = json.loads(response.raise_for_status().content)["data"]
        return [array("f", base64.b64decode(item["embedding"])).tolist() for item in data]

    return in_parts(embed)


def official(base_url: str) -> Embed:
    import openai

    create = openai.OpenAI(base_url=base_url, api_key="key").embeddings.create
    return in_parts(lambda texts: [item.embedding for item in create(model=MODEL, input=texts).data])


def llmbridge(base_url: str) -> Embed:
    from llmbridge import Client

    client = Client("openai", base_url=base_url, api_key="key")
    return lambda texts: client.embed(texts, model=MODEL).vectors


def packed(base_url: str) -> Embed:
    """The vectors as numpy takes them, with no lists."""
    from llmbridge import Client

    client = Client("openai", base_url=base_url, api_key="key")

    def embed(texts: list[str]) -> list[memoryview]:
        values = memoryview(client.embed(texts, model=MODEL).__array_interface__["data"])
        return [values[start : start + DIMENSIONS] for start in range(0, len(values), DIMENSIONS)]

    return embed


def memory(base_url: str, texts: list[str]) -> float:
    """How far the call raises the process's peak memory, as a multiple of its vectors' size as float32."""
    from llmbridge import Client

    client = Client("openai", base_url=base_url, api_key="key")
    client.embed(texts[:1])
    gauges = runpy.run_path(str(Path(__file__).parents[1] / "memory.py"))  # the checkout is not on this Python's path
    before = gauges["resident_megabytes"]()
    matrix = client.embed(texts).__array_interface__
    peak = (gauges["peak_megabytes"]() - before) * 1e6
    if matrix["data"][::DIMENSIONS].tolist() != list(range(len(texts))):
        sys.exit("llmbridge gave the wrong vectors")
    return peak / (len(texts) * DIMENSIONS * 4)


def speedup(base_url: str, texts: list[str]) -> float:
    """How many times as fast `embed` is as the same requests, one after another."""
    from llmbridge import Client, Provider

    client = Client(Provider("slow", "openai-chat", base_url, embedding_limits=(SLOW_TEXTS, 300_000)), model=MODEL)
    client.embed(texts[:1])
    start = time.perf_counter()
    client.embed(texts, concurrency=1)
    middle = time.perf_counter()
    client.embed(texts)
    return (middle - start) / (time.perf_counter() - middle)


def cpu_seconds(embed: Embed, texts: list[str]) -> float:
    embed(texts[:1])  # loads the code and opens the connection
    start = time.process_time()
    vectors = embed(texts)
    seconds = time.process_time() - start
    if [(vector[0], len(vector)) for vector in vectors] != [(number, DIMENSIONS) for number in range(len(texts))]:
        sys.exit("the vectors are wrong")
    return seconds


def main(name: str, base_url: str, count: str) -> None:
    texts = [f"{number} {'words of a short passage ' * 12}" for number in range(int(count))]
    if measure := {"memory": memory, "speedup": speedup}.get(name):
        print(measure(base_url, texts))
    else:
        contender = {each.__name__: each for each in (floor, official, llmbridge, packed)}[name]
        print(cpu_seconds(contender(base_url), texts))


if __name__ == "__main__":
    main(*sys.argv[1:])
