"""One measurement in a process of its own, printed as JSON: `worker calls|rows CONTENDER ...`."""

import itertools
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[2]))  # last, so that the installed llmbridge is measured

from benchmarks.memory import peak_megabytes

MODEL = "gpt-4.1"
CALLS_IN_A_ROUND = 100
REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "model": MODEL,
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Positive."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 20, "completion_tokens": 2, "total_tokens": 22},
}

Ask = Callable[[list[dict[str, str]]], bool]  # gives whether the cache answered


def floor(base_url: str) -> Ask:
    import httpx

    client = httpx.Client(headers={"authorization": "Bearer key"}, timeout=600)

    def ask(messages: list[dict[str, str]]) -> bool:
        body = client.post(f"{base_url}/chat/completions", json={"model": MODEL, "messages": messages}).json()
        return not body["choices"][0]["message"]["content"]

    return ask


def llmbridge(base_url: str, folder: str) -> tuple[Ask, Ask]:
    from llmbridge import Client

    live = Client("openai-chat", model=MODEL, base_url=base_url, api_key="key")
    caching = live.with_options(response_cache=os.path.join(folder, "replies.db"))
    return lambda messages: live.chat(messages).cached, lambda messages: caching.chat(messages).cached


def litellm(base_url: str, folder: str) -> tuple[Ask, Ask]:
    import litellm

    cache = litellm.Cache(type="local")  # 1.115 has no disk cache, and one in memory does less work

    def ask(messages: list[dict[str, str]], used: Any) -> bool:
        litellm.cache = used
        reply = litellm.completion(f"openai/{MODEL}", messages, api_base=base_url, api_key="key")
        return bool(reply._hidden_params.get("cache_hit"))

    return lambda messages: ask(messages, None), lambda messages: ask(messages, cache)


def calls(contender: str, folder: str, base_url: str, prompt: str, rounds: str) -> dict[str, list[float]]:
    """CPU seconds for a call. All kinds take their turn in each round, so a change in speed reaches all."""
    live, caching = {"llmbridge": llmbridge, "litellm": litellm}[contender](base_url, folder)
    kinds = {"floor": floor(base_url), "live": live, "miss": caching, "hit": caching}
    samples: dict[str, list[float]] = defaultdict(list)
    for number in range(int(rounds) + 1):
        histories = [[{"role": "user", "content": f"{prompt} {number} {call}"}] for call in range(CALLS_IN_A_ROUND)]
        for kind, ask in kinds.items():
            start = time.process_time()
            hits = sum(map(ask, histories))
            samples[kind].append((time.process_time() - start) / CALLS_IN_A_ROUND)
            if hits != (CALLS_IN_A_ROUND if kind == "hit" else 0):
                sys.exit(f"{contender} had {hits} hits among {CALLS_IN_A_ROUND} calls of the kind {kind}")
    return {kind: seconds[1:] for kind, seconds in samples.items()}  # the first round loads the code


def rows(kind: str, folder: str, count: str) -> dict[str, Any]:
    """The CPU seconds of each tenth of a map, and the peak memory. A mock answers, so the cache's share is large."""
    import httpx

    from llmbridge import Client, LlmError

    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=REPLY))
    client = Client("openai-chat", model=MODEL, api_key="key", http_client=httpx.Client(transport=transport))
    client = client.with_options(response_cache=os.path.join(folder, "rows.db"))
    client.chat(f"This {kind} loads the code.")
    outcomes = client.map(f"Is review {number} positive or negative?" for number in range(int(count)))
    tenths = []
    for _ in range(10):
        start = time.process_time()
        for key, reply in itertools.islice(outcomes, int(count) // 10):
            if isinstance(reply, LlmError) or reply.cached != (kind == "hit"):
                sys.exit(f"row {key} was no {kind}: {reply!r}")
        tenths.append(time.process_time() - start)
    outcomes.close()
    return {"tenths": tenths, "megabytes": peak_megabytes()}


if __name__ == "__main__":
    measures: dict[str, Callable[..., object]] = {"calls": calls, "rows": rows}
    print(json.dumps(measures[sys.argv[1]](*sys.argv[2:])))
