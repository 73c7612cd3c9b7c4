"""Turns samples into multiples of the floor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median

from benchmarks.environments import FLOOR
from benchmarks.workers import Sample
from benchmarks.workloads import COLD, COLD_MEMORY, WORKLOADS, Workload


@dataclass
class Cell:
    samples: list[float] = field(default_factory=list)
    value: float | None = None  # their median; None after a failure
    ratio: float | None = None
    at_least: bool = False  # stopped at the CPU limit
    capped_at: int | None = None  # streams open at once, where fewer than were asked for


@dataclass
class Row:
    workload: str
    title: str
    wire: str
    unit: str
    cells: dict[str, Cell]


def summarise(name: str, wire: str, samples: dict[str, list[Sample]]) -> Iterator[Row]:
    workload = WORKLOADS[name]
    cells = compare(workload, samples, lambda sample: sample.seconds * 1e6 / workload.repeat / workload.units)
    yield Row(name, workload.title, wire, f"µs/{workload.unit}", cells)
    if name == COLD:
        cells = compare(workload, samples, lambda sample: sample.megabytes)
        yield Row(COLD_MEMORY, "Memory at cold start", wire, "MB", cells)


def compare(workload: Workload, samples: dict[str, list[Sample]], read: Callable[[Sample], float]) -> dict[str, Cell]:
    cells = {contender: make_cell(workload, taken, read) for contender, taken in samples.items()}
    floor = cells[FLOOR]
    for cell in cells.values():
        if cell.value and floor.value and not floor.at_least:
            cell.ratio = ratio_of(cell.samples, floor.samples)
    return cells


def ratio_of(samples: list[float], floor: list[float]) -> float:
    """Medians, since the least sample would favour whoever got more of them."""
    if len(samples) < len(floor):
        return median(samples) / median(floor)
    # Round by round, which cancels drift in the machine's speed.
    return median(sample / base for sample, base in zip(samples, floor, strict=True))


def make_cell(workload: Workload, samples: list[Sample], read: Callable[[Sample], float]) -> Cell:
    if any(sample.failed for sample in samples):
        return Cell()
    values = [read(sample) for sample in samples]
    cell = Cell(values, median(values), at_least=any(sample.stopped for sample in samples))
    open_streams = max(sample.open_streams for sample in samples)
    if workload.concurrent and not cell.at_least and open_streams < workload.repeat:
        cell.capped_at = open_streams
    return cell


def format_ratio(ratio: float, at_least: bool) -> str:
    digits = 2 if ratio < 2 else 1 if ratio < 10 else 0
    return f"{'>' * at_least}{ratio:.{digits}f}"
