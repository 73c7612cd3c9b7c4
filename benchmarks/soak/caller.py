"""Makes a case's call through llmbridge and names its outcome."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from benchmarks.contenders.llmbridge import make_client, read_reply
from benchmarks.inputs import make_request, read_file
from benchmarks.orders import Reply, check
from benchmarks.server.faults import FAULT_HEADER
from benchmarks.soak.cases import CANCELLED, LEFT_EARLY, ORDERS, SERVER_ERROR, TIMED_OUT, Case
from benchmarks.wires import WIRES, Json
from llmbridge import Client, LlmError

PATIENCE_SECONDS = 10  # bounds the soak if a call hangs
STALL_SECONDS = 0.05


class LeftEarly(Exception):
    pass


class Call:
    numbers = count()

    def __init__(self, case: Case, client: Client) -> None:
        self.case = case
        self.outcome = "ok"
        # Only a 5xx is retried, as only it says how briefly to wait.
        self.client = client.with_options(max_retries=1) if case.mishap is SERVER_ERROR else client
        self.arguments = self.make_arguments()

    def make_arguments(self) -> Json:
        form, mishap = self.case.form, self.case.mishap
        arguments = make_request(ORDERS[form])
        arguments["messages"][-1]["content"] += f" {next(self.numbers)}"  # so that an unbounded cache shows
        if form.startswith("run"):
            arguments["tools"] = [read_file]
        if form.endswith("callback"):
            arguments["on_delta"] = self.on_delta
        if mishap:
            arguments["headers"] = {FAULT_HEADER: mishap.fault}
        if mishap is TIMED_OUT:
            arguments["timeout"] = STALL_SECONDS
        return arguments

    def on_delta(self, text: str) -> None:
        if self.case.mishap is LEFT_EARLY:
            raise LeftEarly

    def make(self) -> str:
        with self.noting_outcome():
            check(ORDERS[self.case.form], self.send())
        return self.outcome

    async def amake(self) -> str:
        # At a random moment, to catch the call connecting, sending, reading or running a tool.
        cancel_after = random.uniform(0, STALL_SECONDS) if self.case.mishap is CANCELLED else None
        with self.noting_outcome():
            check(ORDERS[self.case.form], await asyncio.wait_for(self.asend(), cancel_after))
        return self.outcome

    @contextmanager
    def noting_outcome(self) -> Iterator[None]:
        try:
            yield
        except LlmError as error:
            self.outcome = error.error_type
        except LeftEarly:
            self.outcome = "left early"
        except asyncio.TimeoutError:
            self.outcome = "cancelled"
        except Exception as error:
            self.outcome = f"{error!r:.200}"

    def send(self) -> Reply:
        match self.case.form:
            case "chat":
                return read_reply(self.client.chat(**self.arguments))
            case "stream-callback":
                return read_reply(self.client.stream(**self.arguments))
            case "stream":
                with self.client.stream(**self.arguments) as stream:
                    for _ in stream.text_stream:
                        if self.case.mishap is LEFT_EARLY:
                            break
                    else:
                        return read_reply(stream.response)
                raise LeftEarly
        return self.client.run(**self.arguments).text, None

    async def asend(self) -> Reply:
        match self.case.form:
            case "chat":
                return read_reply(await self.client.achat(**self.arguments))
            case "stream-callback":
                return read_reply(await self.client.astream(**self.arguments))
            case "stream":
                async with self.client.astream(**self.arguments) as stream:
                    async for _ in stream.text_stream:
                        if self.case.mishap is LEFT_EARLY:
                            break
                    else:
                        return read_reply(stream.response)
                raise LeftEarly
        return (await self.client.arun(**self.arguments)).text, None


def make_clients(origin: str) -> dict[str, Client]:
    return {wire: make_client(wire, origin, max_retries=0, timeout=PATIENCE_SECONDS) for wire in WIRES}
