"""The memory of this process."""

import resource
import sys


def peak_megabytes() -> float:
    if sys.platform == "linux":
        return linux_megabytes(b"VmHWM:")  # there, ru_maxrss starts from the parent's size
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def resident_megabytes() -> float:
    return linux_megabytes(b"VmRSS:") if sys.platform == "linux" else peak_megabytes()


def linux_megabytes(field: bytes) -> float:
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024 / 1e6
