"""`llmbridge map`, with its progress bar."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ..runtime.limits.meter import Meter
from ..values.errors import BudgetError, ConfigurationError, InvalidOutputError, InvalidRequestError, LlmError
from ..values.replies import ChatResponse
from .map_files import AnswerFile, Row, RowFile, id_key
from .terminal import UsageError, client_for, note

_BAR = "{percentage:3.0f}%|{bar}| {desc}, {rate_noinv_fmt}, {remaining} left"


def map_rows(arguments: argparse.Namespace) -> int:
    """Ask a model about each row of a file. Run it again to go on where it stopped."""
    source, target = Path(arguments.input).expanduser(), Path(arguments.output).expanduser()
    if target.is_file() and target.samefile(source):
        raise UsageError("--output is the input file: choose another")
    options = _options(arguments)
    with ExitStack() as opened:
        client = opened.enter_context(client_for(arguments))
        rows = opened.enter_context(closing(RowFile(source)))
        keys = rows.check().keys()
        answers = opened.enter_context(closing(AnswerFile(target)))
        settings = {"provider": client.provider, "model": client.model, **options}
        done = _already_answered(rows, answers.resume(), settings)
        meter = opened.enter_context(Meter(max_cost=arguments.max_cost))
        queue = _Queue((row for row in rows if id_key(row.id) not in done), answers)
        progress = opened.enter_context(closing(Progress(len(keys), len(done), meter)))
        try:
            while queue.next_row:
                with closing(client.map(queue.admitted(), concurrency=arguments.concurrency, **options)) as outcomes:
                    for position, outcome in outcomes:
                        row = queue.under_way.pop(position)
                        progress.add(row.line, _save(answers, row, _digest(row, settings), outcome))
        except BudgetError:
            hint = "The limit is for one run, so the next may spend as much again."
            raise BudgetError(f"--max-cost {arguments.max_cost:g} is reached", hint=hint) from None
    return 1 if progress.failed else 0


class _Queue:
    """The rows that are still to ask. One is let through only when the output has room for its answer."""

    def __init__(self, rows: Iterator[Row], answers: AnswerFile) -> None:
        self._rows, self._answers = rows, answers
        self.next_row = next(rows, None)
        self.under_way: dict[int, Row] = {}  # by position, which is how `map` knows a row

    def admitted(self) -> Iterator[Any]:
        """The rows' messages. It ends early when room is short, and is called again once no row is under way."""
        position = 0
        while row := self.next_row:
            try:
                self._answers.reserve(len(self.under_way) + 1)
            except OSError:
                if self.under_way:
                    return
                raise
            self.under_way[position] = row
            self.next_row, position = next(self._rows, None), position + 1
            yield row.messages


def _digest(row: Row, settings: dict[str, Any]) -> str:
    """What tells one request from another. Outputs store it, so a change here has every row paid for again."""
    messages = [{"role": "user", "content": row.messages}] if isinstance(row.messages, str) else row.messages
    request = json.dumps({"messages": messages, **settings}, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(request.encode(errors="surrogatepass")).hexdigest()[:32]


def _already_answered(rows: Iterable[Row], digests: dict[str, str | None], settings: dict[str, Any]) -> set[str]:
    """The keys of the rows whose last line answers the request as it is now."""
    done: set[str] = set()
    unchecked = changed = 0
    for row in rows if digests else ():
        if (key := id_key(row.id)) not in digests:
            continue
        if digests[key] is None or digests[key] == _digest(row, settings):
            done.add(key)
            unchecked += digests[key] is None
        else:
            changed += 1
    if unchecked:
        note(f"Lines from 0.2.0 with no digest, which count as answered even if the request has changed: {unchecked:,}")
    if changed:
        note(f"Rows that are asked again, as their prompt, model or options changed: {changed:,}")
    return done


def _save(answers: AnswerFile, row: Row, digest: str, outcome: ChatResponse[Any] | LlmError) -> LlmError | None:
    """Write the row's line, and give its error if it has one."""
    if not isinstance(outcome, LlmError):
        try:
            answers.add(row.id, digest, _fields(outcome))
            return None
        except ValueError:
            outcome = InvalidOutputError("the answer holds a number that is out of range", partial=outcome)
    answers.add(row.id, digest, _fields(outcome))
    return outcome


def count(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0; got {text!r}")
    return int(text)


def dollars(text: str) -> float:
    try:
        if 0 <= (amount := float(text.strip().removeprefix("$"))) < float("inf"):
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be US dollars, such as 2.50; got {text!r}")


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    schema = _read_schema(Path(arguments.schema).expanduser()) if arguments.schema else None
    given = {"system": arguments.system, "max_tokens": arguments.max_tokens, "response_format": schema}
    return {name: value for name, value in given.items() if value is not None}


def _read_schema(path: Path) -> dict[str, Any]:
    hint = 'Give a JSON Schema, such as {"type": "object", "properties": {"topic": {"type": "string"}}}.'
    try:
        schema = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{path.name} is not valid JSON: {error}", hint=hint) from None
    if not isinstance(schema, dict):
        raise InvalidRequestError(f"{path.name} does not hold a JSON object", hint=hint)
    if places := _invalid_places(schema):
        raise InvalidRequestError(f"{path.name} is not a valid JSON Schema: see schema{places[0]}", hint=hint)
    return schema


def _invalid_places(schema: dict[str, Any]) -> list[str]:
    """A call would only warn of them, and every row would be paid for unchecked."""
    from ..schema.normalize import NormalizedSchema
    from ..translation.request.output import read_response_format

    wanted = read_response_format(schema)
    return NormalizedSchema(wanted.schema).unreadable if wanted and wanted.schema else []


def _fields(outcome: ChatResponse[Any] | LlmError) -> dict[str, Any]:
    if isinstance(outcome, LlmError):
        partial = {"partial": outcome.partial.text} if outcome.partial is not None else {}
        return {"error": {"type": outcome.error_type, "message": str(outcome), **partial}}
    return {
        "text": outcome.text,
        "parsed": outcome.outputs[0] if outcome.outputs else None,
        "stop_reason": outcome.stop_reason,
        "usage": dataclasses.asdict(outcome.usage),
    }


class Progress:
    def __init__(self, total: int, done_before: int, meter: Meter) -> None:
        from tqdm import tqdm

        self._total, self._done_before, self._meter = total, done_before, meter
        self.done, self.failed = done_before, 0
        self._first_failure = ""
        self._bar = tqdm(
            desc=self._counts(),
            total=total,
            initial=done_before,
            unit=" rows",
            bar_format=_BAR,
            smoothing=0.05,
            miniters=1,
            dynamic_ncols=True,
            leave=False,
            disable=None,  # unless standard error is a terminal
        )

    def add(self, line: int, error: LlmError | None) -> None:
        self.done += error is None
        self.failed += error is not None
        if error and not self._first_failure:
            self._first_failure = f"the first row that failed is on line {line}: {error}"
        self._bar.set_description_str(self._counts(), refresh=False)
        self._bar.update()

    def close(self) -> None:
        self._bar.close()
        earlier = f" ({self._done_before:,} were done before)" if self._done_before else ""
        note(self._counts() + earlier)
        if self._first_failure:
            note(self._first_failure)
        if self.done < self._total:
            note("Run the same command again for the rest.")

    def _counts(self) -> str:
        return f"{self.done:,} of {self._total:,} done, {self.failed:,} failed, {self._spent()}"

    def _spent(self) -> str:
        with contextlib.suppress(ConfigurationError):  # list prices need an extra
            if cost := self._meter.cost():
                return f"${cost:,.4f}"
        return f"{self._meter.usage.total_tokens:,} tokens"
