"""A run as Markdown or JSON."""

import json
import os
import platform
from dataclasses import asdict

from benchmarks.environments import FLOOR, LLMBRIDGE, Environment, distribution_name
from benchmarks.markdown import table
from benchmarks.results import Cell, Row, format_ratio
from benchmarks.worker import CPU_LIMIT_SECONDS

NOTES = {
    ">": f"`>`: stopped after {CPU_LIMIT_SECONDS} s of CPU.",
    "@": "`@N`: only N streams were open at once.",
    "n/a": "`n/a`: peers skip llmbridge's own workloads and the wires they lack, and run the largest on one wire.",
}


def as_markdown(rows: list[Row], environments: dict[str, Environment]) -> str:
    heading = f"Client CPU time and memory as multiples of bare httpx + json; lower is better. {describe_machine()}."
    results = results_table(rows, list(environments))
    notes = " ".join(note for sign, note in NOTES.items() if sign in results)
    return "\n\n".join(filter(None, [heading, results, notes, installs_table(environments)]))


def as_json(rows: list[Row], environments: dict[str, Environment]) -> str:
    installs = {
        name: {"megabytes": round(environment.megabytes, 1), "versions": environment.versions}
        for name, environment in environments.items()
    }
    return json.dumps({"machine": describe_machine(), "installs": installs, "rows": list(map(asdict, rows))}, indent=1)


def describe_machine() -> str:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    return f"{python} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores"


def report_targets(targets: dict[str, bool]) -> int:
    """Prints whether each is met, and gives the exit status."""
    print()
    for target, is_met in targets.items():
        print(f"{'Met' if is_met else 'Missed'}: {target}.")
    return int(not all(targets.values()))


def results_table(rows: list[Row], contenders: list[str]) -> str:
    lines = [
        [row.title, row.wire, format_floor(row), *(format_cell(row.cells.get(name)) for name in contenders)]
        for row in rows
    ]
    return table(["Workload", "Wire", "Floor", *contenders], lines, text_columns=2)


def format_floor(row: Row) -> str:
    floor = row.cells[FLOOR]
    if floor.value is None:
        return "failed"
    value, unit = (floor.value / 1000, row.unit.replace("µs", "ms")) if floor.value >= 1000 else (floor.value, row.unit)
    return f"{'>' * floor.at_least}{value:.{int(value < 100)}f} {unit}"


def format_cell(cell: Cell | None) -> str:
    if cell is None:
        return "n/a"
    if cell.ratio is None:
        return "failed" if cell.value is None else "no floor"
    return format_ratio(cell.ratio, cell.at_least) + (f" @{cell.capped_at}" if cell.capped_at else "")


def installs_table(environments: dict[str, Environment]) -> str:
    lines = []
    for name, environment in environments.items():
        shown = [*environment.requirements, *(["httpx"] if name == LLMBRIDGE else [])]
        versions = ", ".join(f"`{item}` {environment.versions[distribution_name(item)]}" for item in shown)
        lines.append([name, versions, f"{environment.megabytes:.0f}", str(len(environment.versions))])
    return table(["Library", "Versions", "Installed MB", "Distributions"], lines, text_columns=2)
