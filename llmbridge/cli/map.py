"""`llmbridge map`: which rows of a file are still to ask, and the call that asks them."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ..client.client import Client
from ..runtime.cache.store import ResponseCache
from ..runtime.limits.meter import Meter
from ..runtime.progress import Progress
from ..values.errors import BudgetError, ConfigurationError, InvalidOutputError, InvalidRequestError, LlmError
from ..values.replies import ChatResponse
from .map_csv import Sheet
from .map_input import Row, RowFile
from .map_output import AnswerFile, id_key, last_lines
from .terminal import UsageError, client_for, note, show, show_json

_GUESSED_OUTPUT_TOKENS = 200
_UNWRITTEN_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".parquet", ".feather")


def map_rows(arguments: argparse.Namespace) -> int:
    """Ask a model about each row of a file. Run it again to go on where it stopped."""
    source, target, cache = _paths(arguments)
    if target and target.suffix.lower() in _UNWRITTEN_FORMATS and not target.exists():
        raise UsageError(f"--output cannot be a {target.suffix} file: name a .csv or .jsonl file")
    options = _options(arguments)
    sheet = Sheet(target, options.get("response_format")) if target and target.suffix.lower() == ".csv" else None
    record = sheet.record if sheet else target
    beside = {"the record of --output": record} if sheet else {}
    _check_apart({"INPUT": source, "--output": target, "--cache": cache, **beside})
    with ExitStack() as opened:
        store = ResponseCache(_EmptyStore()) if cache and arguments.dry_run and not cache.exists() else cache
        client = opened.enter_context(client_for(arguments, response_cache=store))
        rows = opened.enter_context(closing(RowFile(source, arguments.encoding, arguments.template, arguments.id)))
        total = rows.check()
        settings = {"provider": client.provider, "model": client.model, **options}
        if arguments.batch:
            options["batch"] = True
        if arguments.dry_run:
            lines = last_lines(record) if record and record.is_file() else {}
            digests = {key: digest for key, (_, is_answered, digest) in lines.items() if is_answered}
            _dry_run(client, rows, total, _already_answered(rows, digests, settings), options)
            return 0
        answers = opened.enter_context(closing(AnswerFile(record)))
        done = _already_answered(rows, answers.resume(), settings)
        if sheet:
            opened.callback(_write_sheet, sheet, rows, settings)  # however the run ends
        meter = opened.enter_context(Meter(max_cost=arguments.max_cost))
        waiting = (row for row in rows if id_key(row.id) not in done)
        queue = _Queue(waiting, None if arguments.batch else answers, settings)
        progress = opened.enter_context(closing(_ProgressReport(total, len(done), meter)))
        try:
            while queue.next_row:
                with closing(client.map(queue.admitted(), concurrency=arguments.concurrency, **options)) as outcomes:
                    for position, outcome in outcomes:
                        line, row_id, digest, has_prompt = queue.under_way.pop(position)
                        progress.add_row(line, _save(answers, row_id, digest, outcome), has_prompt)
        except BudgetError as error:
            hint = "The limit is for one run, so the next may spend as much again."
            why = f": {error.message}" if arguments.batch else ""
            raise BudgetError(f"--max-cost {arguments.max_cost:g} is reached{why}", hint=hint) from None
    return 1 if progress.failed else 0


def _paths(arguments: argparse.Namespace) -> list[Path | None]:
    """The input, the output and the cache. A dash, like a flag that is not given, is None."""
    if not (arguments.output or arguments.dry_run):
        raise UsageError("--output is required: name a .jsonl or .csv file, or - for standard output")
    if arguments.batch and not (arguments.cache or arguments.dry_run):
        raise UsageError("--batch needs --cache FILE, which keeps the batches' ids so that none is paid for twice")
    given = (arguments.input, arguments.output, arguments.cache)
    return [None if name in (None, "-") else Path(name).expanduser() for name in given]


def _check_apart(paths: dict[str, Path | None]) -> None:
    given = [(name, path) for name, path in paths.items() if path and (path.is_file() or not path.exists())]
    for (name, path), (other_name, other) in itertools.combinations(given, 2):
        if path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve():
            what = "the input file" if name == "INPUT" else f"the file of {name}"
            raise UsageError(f"{other_name} is {what}: choose another")


def _dry_run(client: Client, rows: RowFile, total: int, done: set[str], options: dict[str, Any]) -> None:
    def waiting() -> Iterator[Any]:
        return (row.messages for row in rows if id_key(row.id) not in done)

    faulty = sum(isinstance(messages, LlmError) for messages in waiting())
    show(f"Rows: {total:,}, of which {len(done):,} are answered and {faulty:,} have no prompt")
    if first := next((messages for messages in waiting() if not isinstance(messages, LlmError)), None):
        request = client.prepare(first, **{name: value for name, value in options.items() if name != "batch"})
        show(f"The first request, to {request.url}:")
        show_json(request.body)
    output_tokens = options.get("max_tokens", _GUESSED_OUTPUT_TOKENS)
    estimate = client.estimate(waiting(), output_tokens=output_tokens, **options)
    try:
        price = "the model has no price" if (cost := estimate.cost()) is None else f"${cost:,.4f}"
    except ConfigurationError as error:
        price = error.message
    show(f"Requests to send: {estimate.requests:,}, with about {estimate.usage.input_tokens:,} tokens of input")
    show(f"Estimate, if each answer has {output_tokens:,} tokens (--max-tokens): {price}")


def _write_sheet(sheet: Sheet, rows: RowFile, settings: dict[str, Any]) -> None:
    lines = last_lines(sheet.record)
    with sheet.record.open("rb") as record:

        def answer_to(row: Row) -> Any:
            offset, _, digest = lines.get(id_key(row.id), (0, False, ""))
            if digest not in (None, _digest(row, settings)):  # it answers another request
                return None
            record.seek(offset)
            return json.loads(record.readline())

        for row in rows if "response_format" in settings else ():
            sheet.note_fields(answer_to(row) or {})
        table = ((row.cells or map(row.fields.get, rows.columns), answer_to(row)) for row in rows)
        sheet.write(rows.columns, rows.header.separator if rows.header else ",", table)


class _EmptyStore:
    """Stands for a new cache in a dry run, which makes no file. Equal rows still count once."""

    def get(self, key: str) -> None: ...

    def set(self, key: str, value: bytes) -> None: ...


class _Queue:
    """The rows that are still to ask. One is let through only when `answers`, if given, has room for its answer."""

    def __init__(self, rows: Iterator[Row], answers: AnswerFile | None, settings: dict[str, Any]) -> None:
        self._rows, self._answers, self._settings = rows, answers, settings
        self.next_row = next(rows, None)
        # By `map`'s key: the line, the id, the digest, and whether there is a prompt.
        self.under_way: dict[int, tuple[int, str | int, str, bool]] = {}

    def admitted(self) -> Iterator[Any]:
        """The rows' messages. It ends early when room is short, and is called again once no row is under way."""
        position = 0
        while row := self.next_row:
            try:
                if self._answers:
                    self._answers.reserve(len(self.under_way) + 1)
            except OSError:
                if self.under_way:
                    return
                raise
            has_prompt = not isinstance(row.messages, LlmError)
            self.under_way[position] = row.line, row.id, _digest(row, self._settings), has_prompt
            self.next_row, position = next(self._rows, None), position + 1
            yield row.messages


def _digest(row: Row, settings: dict[str, Any]) -> str:
    """What tells one request from another. Outputs store it, so a change here has every row paid for again."""
    messages = [{"role": "user", "content": row.messages}] if isinstance(row.messages, str) else row.messages
    messages = None if isinstance(messages, LlmError) else messages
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


def _save(
    answers: AnswerFile, row_id: str | int, digest: str, outcome: ChatResponse[Any] | LlmError
) -> LlmError | None:
    """Write the row's line, and give its error if it has one."""
    if not isinstance(outcome, LlmError):
        try:
            answers.add(row_id, digest, _fields(outcome))
            return None
        except ValueError:
            outcome = InvalidOutputError("the answer holds a number that is out of range", partial=outcome)
    answers.add(row_id, digest, _fields(outcome))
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


def encoding(name: str) -> str:
    try:
        b"a".decode(name, "ignore")
    except LookupError:
        raise argparse.ArgumentTypeError(f"must be a text encoding, such as cp1252; got {name!r}") from None
    return name


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    schema = _read_schema(Path(arguments.schema).expanduser()) if arguments.schema else None
    given = {"system": arguments.system, "max_tokens": arguments.max_tokens, "response_format": schema}
    given |= {name: getattr(arguments, name) for name in ("temperature", "seed", "reasoning")}
    return {name: value for name, value in given.items() if value is not None}


def _read_schema(path: Path) -> dict[str, Any]:
    hint = 'Give a JSON Schema, such as {"type": "object", "properties": {"topic": {"type": "string"}}}.'
    try:
        schema = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{path.name} is not valid JSON: {error}", hint=hint) from None
    if not isinstance(schema, dict):
        raise InvalidRequestError(f"{path.name} does not hold a JSON object", hint=hint)
    if paths := _invalid_paths(schema):
        raise InvalidRequestError(f"{path.name} is not a valid JSON Schema: see schema{paths[0]}", hint=hint)
    return schema


def _invalid_paths(schema: dict[str, Any]) -> list[str]:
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


class _ProgressReport(Progress):
    """The bar on a terminal, and the summary at the end."""

    def __init__(self, total: int, done_before: int, meter: Meter) -> None:
        self._done_before, self._meter = done_before, meter
        self._first_failure = self._first_without_prompt = ""
        self._without_prompt = 0
        super().__init__(total, "rows", done_before, is_transient=True)

    def add_row(self, line: int, error: LlmError | None, has_prompt: bool) -> None:
        """An empty cell fails at once, and must not hide what the provider says of the other rows."""
        if not has_prompt:
            self._without_prompt += 1
            self._first_without_prompt = self._first_without_prompt or f"the first is on line {line}: {error}"
        elif error and not self._first_failure:
            self._first_failure = f"the first row that failed is on line {line}: {error}"
        self.add(error is None, error is not None)

    def close(self) -> None:
        super().close()
        earlier = f" ({self._done_before:,} were done before)" if self._done_before else ""
        note(f"{self}{earlier}")
        if self._without_prompt:
            note(f"Rows to fill in or leave out: {self._without_prompt:,}; {self._first_without_prompt}")
        if self._first_failure:
            note(self._first_failure)
        if self.done + self._without_prompt != self.total:
            note("Run the same command again for the rest.")

    def _spent(self) -> str:
        with contextlib.suppress(ConfigurationError):  # list prices need an extra
            if cost := self._meter.cost():
                return f"${cost:,.4f}"
        return f"{self._meter.usage.total_tokens:,} tokens"
