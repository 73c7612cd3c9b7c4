"""Child processes that talk in lines."""

import select
from pathlib import Path
from subprocess import PIPE, Popen

CHECKOUT = Path(__file__).resolve().parent.parent
PATIENCE_SECONDS = 120


class Child:
    def __init__(self, command: list[str], folder: Path, variables: dict[str, str] | None = None) -> None:
        self.process = Popen(command, stdin=PIPE, stdout=PIPE, text=True, cwd=folder, env=variables)

    def write_line(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def read_line(self) -> str:
        """Empty if the process has ended or hangs."""
        assert self.process.stdout
        ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)
        return self.process.stdout.readline() if ready else ""

    def close(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()
