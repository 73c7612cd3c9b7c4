"""Lets one test body call the sync methods and the async ones."""

import asyncio
import inspect

import trio


class Mode:
    """`await mode(client.chat, ...)` calls `chat` or `achat`."""

    def __init__(self, name):
        self.name = name

    async def __call__(self, method, *arguments, **options):
        if self.name == "sync":
            return method(*arguments, **options)
        twin = getattr(method.__self__, f"a{method.__name__}")
        return await self._await(lambda: twin(*arguments, **options))

    async def read(self, client, messages, each=lambda event, stream: None, **options):
        """The events and the stream of the `with` form. It leaves the block when `each` returns True."""
        seen = []

        def is_enough(event, stream):
            seen.append(event)
            return each(event, stream) is True

        async def read_async():
            async with client.astream(messages, **options) as stream:
                async for event in stream:
                    if is_enough(event, stream):
                        break
            return seen, stream

        if self.name != "sync":
            return await self._await(read_async)
        with client.stream(messages, **options) as stream:
            any(is_enough(event, stream) for event in stream)
        return seen, stream

    async def _await(self, start):
        async def run():
            awaitable = start()
            assert inspect.iscoroutine(awaitable)
            return await awaitable

        return await (asyncio.to_thread(trio.run, run) if self.name == "trio" else run())
