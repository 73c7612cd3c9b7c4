"""Makes many mixed calls against a loopback server, a tenth of them spoiled, and exits with 1 if anything leaks."""

import argparse
import asyncio
import os
import sys
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

from benchmarks.arguments import at_least
from benchmarks.markdown import table
from benchmarks.server.process import Server
from benchmarks.soak.caller import Call, make_clients
from benchmarks.soak.cases import Case, endless_cases
from benchmarks.soak.gauges import CALLS_AT_ONCE, GAUGES, Reading, growth, open_sockets, take_reading
from benchmarks.wires import HOST

BATCHES = 10
SETTLING_SECONDS = 0.2  # for closes to reach the server and cancelled tasks to end


class Soak:
    def __init__(self, server: Server, threads: ThreadPoolExecutor) -> None:
        self.server, self.threads = server, threads
        self.clients = make_clients(server.origin)
        self.readings: list[Reading] = []
        self.problems: Counter[str] = Counter()

    async def run(self, batch_size: int) -> None:
        sockets_before, cases = open_sockets(), endless_cases()
        for number in range(1, BATCHES + 1):
            await self.make_calls(list(islice(cases, batch_size)))
            await asyncio.sleep(SETTLING_SECONDS)
            # A pool would hide these from the count of sockets until it had a great many.
            if self.server.count("stalled"):
                self.problems["an abandoned call kept its connection open"] += 1
            self.readings.append(take_reading())
            print(f"{number * batch_size:,} calls", file=sys.stderr)
        for client in self.clients.values():
            await client.aclose()
            client.close()
        await asyncio.sleep(SETTLING_SECONDS)
        if (left_open := open_sockets() - sockets_before) > 0:
            self.problems[f"{left_open} sockets outlived their clients"] += 1

    async def make_calls(self, cases: list[Case]) -> None:
        async def work_through(queue: deque[Case]) -> None:
            while queue:
                case = queue.popleft()
                if (outcome := await self.make_call(case)) not in case.outcomes:
                    self.problems[f"{case}: expected {' or '.join(case.outcomes)}, got {outcome}"] += 1

        queues = [deque(case for case in cases if case.is_async == is_async) for is_async in (False, True)]
        await asyncio.gather(*map(work_through, queues * CALLS_AT_ONCE))

    async def make_call(self, case: Case) -> str:
        call = Call(case, self.clients[case.wire])
        return await (call.amake() if case.is_async else asyncio.wrap_future(self.threads.submit(call.make)))


def report(soak: Soak, batch_size: int) -> bool:
    grown = growth(soak.readings)
    lines = {f"After {number * batch_size:,} calls": reading for number, reading in enumerate(soak.readings, 1)}
    lines |= {"Growth in the second half": grown, "Allowed": {name: gauge.allowance for name, gauge in GAUGES.items()}}
    rows = [[label, *(f"{round(value, 1):,}" for value in reading.values())] for label, reading in lines.items()]
    print(table(["", *GAUGES], rows, text_columns=1), end="\n\n")

    problems = [f"{name} grew" for name, gauge in GAUGES.items() if grown[name] > gauge.allowance]
    problems += [problem + (f" ({times} times)" if times > 1 else "") for problem, times in soak.problems.most_common()]
    print(
        "\n".join(f"FAIL: {problem}" for problem in problems) or "PASS: nothing grew, and every call ended as it should"
    )
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--calls", type=at_least(2000), default=20_000, help="default: %(default)s")
    batch_size = parser.parse_args().calls // BATCHES
    os.environ["no_proxy"] = HOST
    with closing(Server()) as server, ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
        soak = Soak(server, threads)
        asyncio.run(soak.run(batch_size))
    return 0 if report(soak, batch_size) else 1


if __name__ == "__main__":
    sys.exit(main())
