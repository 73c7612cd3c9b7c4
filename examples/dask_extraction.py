"""Extraction from many documents on Dask workers: `python -m examples.dask_extraction [FILE ...]`.

Needs `dask[distributed]`. A key from the environment is not in a client's pickle, so remote workers need the variable
too. With `REDIS_URL` set and the `redis` package, the workers share a response cache, and a rerun pays for nothing.
"""

import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import dask
import distributed
from tqdm import tqdm

from llmbridge import Client, File, LlmError, RateLimit, ResponseCache, Usage

from .extraction import Person

SAMPLES = ["Alice is 30 years old.", "Bob is 41 years old.", "Carol is 25 years old."]
PARTITION_SIZE = 25  # small, so that a worker with a larger share of the limit can take over another's rows

Extracted = tuple[list[Person | LlmError], Usage]


class SharedRedis:
    """A Redis server by its URL. A `redis.Redis` does not pickle, so each worker makes its own."""

    def __init__(self, url: str) -> None:
        self.url = url

    def ping(self) -> None:
        connect(self.url).ping()

    def get(self, key: str) -> Any:
        return connect(self.url).get(key)

    def set(self, key: str, value: bytes) -> None:
        connect(self.url).set(key, value)


@cache
def connect(url: str) -> Any:
    import redis

    return redis.Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5)


def extract_partition(client: Client, documents: Sequence[str], concurrency: int) -> Extracted:
    prompts = (f"{document}\n\nGive this person's name and age." for document in documents)
    outcomes = dict(client.map(prompts, concurrency=concurrency, response_format=Person, output_retries=1))
    in_order = [outcomes[position] for position in range(len(documents))]
    records = [outcome if isinstance(outcome, LlmError) else outcome.parsed for outcome in in_order]
    paid = [outcome for outcome in in_order if isinstance(outcome, LlmError) or not outcome.cached]
    return records, sum((outcome.usage for outcome in paid), Usage())


def extract_all(
    cluster: distributed.Client, client: Client, documents: Sequence[str], concurrency: int = 8
) -> Extracted:
    """A record or an error for each document, in order, and the tokens paid for. `concurrency` is a partition's."""
    # Sent once, so that each worker keeps its connections, and what its RateLimit has learnt, between partitions.
    [shared] = cluster.scatter([client], broadcast=True, hash=False)
    futures = [
        cluster.submit(extract_partition, shared, documents[start : start + PARTITION_SIZE], concurrency, pure=False)
        for start in range(0, len(documents), PARTITION_SIZE)
    ]
    records, total = [], Usage()
    with tqdm(total=len(documents), unit="document") as progress:
        for future in futures:
            found, usage = future.result()
            records += found
            total += usage
            progress.update(len(found))
    return records, total


def local_cluster(workers: int = 2) -> distributed.LocalCluster:
    # On Python 3.11, Dask's profiler can freeze a worker that starts threads, as `map` does.
    dask.config.set({"distributed.worker.profile.enabled": False})
    return distributed.LocalCluster(n_workers=workers, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    texts = [File.from_path(name).text for name in sys.argv[1:]] or SAMPLES
    replies = ResponseCache(SharedRedis(url)) if (url := os.environ.get("REDIS_URL")) else None
    with local_cluster() as workers, distributed.Client(workers) as cluster:
        found, used = extract_all(cluster, Client(rate_limit=RateLimit(), response_cache=replies), texts)
    print(*map(repr, found), f"{used.total_tokens} tokens", sep="\n")
