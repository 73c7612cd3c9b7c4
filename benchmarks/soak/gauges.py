"""What is watched, and how much it may grow."""

import asyncio
import gc
import os
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from benchmarks.memory import resident_megabytes

CALLS_AT_ONCE = 4  # of each kind, sync and async

Reading = dict[str, float]


class Gauge(NamedTuple):
    read: Callable[[], float]
    allowance: float  # for pools that fill and drain, and caches that are still filling


def open_sockets() -> int:
    sockets = 0
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError):  # the listing's own descriptor is closed by now
            sockets += stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode)
    return sockets


def live_blocks() -> int:
    gc.collect()
    return sys.getallocatedblocks()


# Sockets come first: collecting garbage would close those that were dropped while open.
GAUGES = {
    "Sockets": Gauge(open_sockets, 2 * CALLS_AT_ONCE),
    "Threads": Gauge(threading.active_count, CALLS_AT_ONCE),
    "Tasks": Gauge(lambda: len(asyncio.all_tasks()), 0),
    "Heap blocks": Gauge(live_blocks, 4000),
    "Resident MB": Gauge(resident_megabytes, 4),
}


def take_reading() -> Reading:
    return {name: gauge.read() for name, gauge in GAUGES.items()}


def growth(readings: list[Reading]) -> Reading:
    """How far each gauge's peak in the second half is above its peak in the first, which includes warming up."""
    half = len(readings) // 2
    return {
        name: max(reading[name] for reading in readings[half:]) - max(reading[name] for reading in readings[:half])
        for name in GAUGES
    }
