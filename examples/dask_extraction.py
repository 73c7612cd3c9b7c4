"""Extraction from many documents on Dask workers: `python -m examples.dask_extraction [FILE ...]`.

Needs `dask[distributed]` and `tqdm`. A key from the environment is not in a client's pickle, so remote workers need
the variable too.
"""

import sys
from collections.abc import Sequence
from itertools import islice

import distributed
from tqdm import tqdm

from llmbridge import Client, File, LlmError, Usage

from .extraction import Person, extract

SAMPLES = ["Alice is 30 years old.", "Bob is 41 years old.", "Carol is 25 years old."]


def extract_one(client: Client, document: str) -> tuple[Person | LlmError, Usage]:
    try:
        reply = extract(client, document)
    except LlmError as error:
        return error, error.usage
    return reply.parsed, reply.usage


def extract_all(
    cluster: distributed.Client, client: Client, documents: Sequence[str], concurrency: int = 8
) -> tuple[list[Person | LlmError], Usage]:
    """A record or an error for each document, in order, and what all of them used."""
    # Sent once, so that each worker keeps one set of connections.
    [shared] = cluster.scatter([client], broadcast=True, hash=False)
    waiting, running = enumerate(documents), distributed.as_completed()
    positions: dict[distributed.Future, int] = {}

    def submit(count: int) -> None:
        for position, document in islice(waiting, count):
            future = cluster.submit(extract_one, shared, document, pure=False)
            positions[future] = position
            running.add(future)

    records, total = {}, Usage()
    submit(concurrency)
    for future in tqdm(running, total=len(documents), unit="document"):
        records[positions.pop(future)], usage = future.result()
        total += usage
        submit(1)
    return [records[position] for position in range(len(documents))], total


def local_cluster() -> distributed.LocalCluster:
    return distributed.LocalCluster(n_workers=2, threads_per_worker=4, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    texts = [File.from_path(name).text for name in sys.argv[1:]] or SAMPLES
    with local_cluster() as workers, distributed.Client(workers) as dask:
        found, used = extract_all(dask, Client(), texts)
    print(*map(repr, found), f"{used.total_tokens} tokens", sep="\n")
