"""Lets time pass with no waiting."""

import time

import anyio


def skip_ahead(monkeypatch, seconds):
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + seconds)


def jump_over_sleeps(monkeypatch):
    """Each sleep moves the clock and takes no time. Gives the list of their seconds."""
    now, slept = time.monotonic, []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(time, "monotonic", lambda: now() + sum(slept))
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(anyio, "sleep", sleep)
    return slept
