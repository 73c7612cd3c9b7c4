"""`llmbridge chat`: one prompt, or a conversation at the terminal."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import re
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..client.client import Client
from ..mcp import McpServer
from ..tools.definition import Tool
from ..tools.web_search import WebSearch
from ..translation.history.inputs import dump_messages, load_messages
from ..values.errors import InvalidRequestError, LlmError, ToolError
from ..values.events import TextDelta, ToolCallEnd
from ..values.media import File
from ..values.messages import ChatMessage
from ..values.parts import Part
from ..values.replies import ChatResponse
from ..values.run_events import RunEvent, StepRestart, ToolRunEnd, ToolRunStart
from .terminal import UsageError, client_for, note, report, show, show_json

_MAX_STEPS = 50
_COMMANDS = "/switch PROVIDER[/MODEL] [URL] changes the provider; /exit or Ctrl-D ends."


def chat(arguments: argparse.Namespace) -> int:
    """Ask a model, and stream its answer."""
    is_terminal = sys.stdin is not None and sys.stdin.isatty()
    content = b"" if is_terminal or sys.stdin is None else sys.stdin.buffer.read()
    piped = File(content, filename="standard input").text.replace("\r\n", "\n")
    prompt = "\n\n".join(text.strip("\n") for text in (" ".join(arguments.prompt), piped) if text.strip())
    if not prompt and (not is_terminal or arguments.dry_run):
        raise UsageError("there is no prompt: give one as an argument, or pipe it in")
    conversation = _Conversation(arguments)
    with ExitStack() as opened:
        opened.callback(lambda: conversation.client.close())
        conversation.tools += _start_servers(arguments.mcp, opened, asks=not arguments.yes)
        if prompt:
            conversation.ask(prompt)
        else:
            _interact(conversation)
    return 0


class _Conversation:
    """The state of one `llmbridge chat`: its client, tools, attachments and history."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._attachments: list[Part] = [File.from_path(name).as_its_type() for name in arguments.attach]
        self._file = _HistoryFile(arguments.history) if arguments.history else None
        self._messages = self._file.load() if self._file else []
        self.client = client_for(arguments)
        self.tools: list[Tool | WebSearch] = [WebSearch()] if arguments.search else []

    def ask(self, prompt: str) -> None:
        question = ChatMessage("user", [*self._attachments, prompt])
        messages = [*self._messages, question]
        if self._arguments.dry_run:
            self._show_request(messages)
            return
        added: list[ChatMessage] = []
        try:
            reply = self._run(messages, added) if self.tools else self._reply(messages, added)
            if self._arguments.json:
                show_json(_as_json(reply))
                return
            if self._arguments.search:
                _show_sources(added)
            if reply.stop_reason != "stop":
                note(f"warning: the reply ended with stop reason {reply.stop_reason}")
        finally:  # what is paid for or done is kept, whatever fails after it
            if added:
                self._messages, self._attachments = [*messages, *added], []
            if added and self._file:
                self._file.append([question, *added])

    def _show_request(self, messages: list[ChatMessage]) -> None:
        system, is_streamed = self._arguments.system, not self._arguments.json
        request = self.client.prepare(messages, stream=is_streamed, system=system, tools=self.tools or None)
        fields = {name: getattr(request, name) for name in ("method", "url", "headers", "body")}
        show_json(fields | {"adjustments": list(map(dataclasses.asdict, request.adjustments))})

    def _reply(self, messages: list[ChatMessage], added: list[ChatMessage]) -> ChatResponse[Any]:
        if self._arguments.json:
            reply = self.client.chat(messages, system=self._arguments.system)
        else:
            with self.client.stream(messages, system=self._arguments.system) as stream:
                _show_events(stream)
                reply = stream.response
        added.append(reply.message)
        return reply

    def _run(self, messages: list[ChatMessage], added: list[ChatMessage]) -> ChatResponse[Any]:
        """The last reply, with the usage of all."""
        options: dict[str, Any] = {"system": self._arguments.system, "tools": self.tools, "max_steps": _MAX_STEPS}
        if self._arguments.json:
            result = self.client.run(messages, on_message=added.append, **options)
        else:
            with self.client.stream_run(messages, on_message=added.append, **options) as run:
                _show_events(run)
                result = run.result
        if result.status == "max_steps":
            note(f"warning: the model was still calling tools after {_MAX_STEPS} steps")
        reply = result.replies[-1]
        reply.usage = result.usage
        return reply

    def switch(self, provider: str, base_url: str | None = None) -> None:
        self.client = self.client.with_options(provider=provider, base_url=base_url)


def _show_events(events: Iterable[RunEvent]) -> None:
    """Text goes to standard output, and what tools do to standard error."""
    is_line_open = False
    try:
        for event in events:
            if isinstance(event, TextDelta):
                show(event.text, end="")
                is_line_open = not event.text.endswith("\n")
            elif (remark := _remark(event)) or isinstance(event, ToolCallEnd):  # a question may follow a call
                show("", end="\n" if is_line_open else "")
                is_line_open = False
                if remark:
                    note(remark)
    finally:
        if is_line_open:
            show("")


def _show_sources(turns: list[ChatMessage]) -> None:
    """Each once, in the order in which they are cited."""
    labels: dict[str, str] = {}
    for cited in (cited for turn in turns for cited in turn.citations):
        if source := cited.url or cited.title:
            labels.setdefault(source, " ".join(f"{cited.title or ''} {cited.url or ''}".split()))
    if labels:
        show("\nSources:")
    for number, label in enumerate(labels.values(), 1):
        show(f"[{number}] {label}")


def _remark(event: RunEvent) -> str | None:
    if isinstance(event, ToolRunStart):
        return f"[{event.call.name} {event.call.raw_arguments}]"
    if isinstance(event, ToolRunEnd) and event.result.result.is_error:
        return f"[{event.call.name} failed: {event.result.content}]"
    if isinstance(event, StepRestart):
        return f"[the reply broke off, and starts again: {event.error}]"
    return None


def _as_json(reply: ChatResponse[Any]) -> dict[str, Any]:
    fields = {name: getattr(reply, name) for name in ("text", "reasoning", "stop_reason", "provider", "model", "id")}
    return fields | {
        "usage": dataclasses.asdict(reply.usage),
        "adjustments": list(map(dataclasses.asdict, reply.adjustments)),
        "citations": list(map(dataclasses.asdict, reply.citations)),
        "message": reply.message.to_dict(),
    }


def _interact(conversation: _Conversation) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (importing it gives input() line editing)
    note(f"Talking to {_name(conversation.client)}. {_COMMANDS}")
    while True:
        try:
            line = input("> ").strip()
        except EOFError:
            note("")
            return
        if line in ("/exit", "/quit"):
            return
        try:
            _handle_line(conversation, line)
        except LlmError as error:
            report(error)
        except KeyboardInterrupt:
            note("[stopped; the unfinished reply is not kept]")


def _handle_line(conversation: _Conversation, line: str) -> None:
    first, *rest = line.split() or [""]
    if first == "/switch" and len(rest) in (1, 2):
        conversation.switch(*rest)
        note(f"Talking to {_name(conversation.client)}.")
    elif first.startswith("/") and first[1:].isalpha():  # a path such as /etc/hosts is a prompt
        note(_COMMANDS)
    elif line:
        conversation.ask(line)


def _name(client: Client) -> str:
    return f"{client.provider}/{client.model}" if client.model else client.provider


class _HistoryFile:
    """The file of `--history`, which several commands may add to."""

    def __init__(self, name: str) -> None:
        self._path = Path(os.path.realpath(os.path.expanduser(name)))  # so that a link stays a link

    def load(self) -> list[ChatMessage]:
        """Also fails now, before a reply is paid for, if the file could not be saved."""
        if not os.access(self._path.parent, os.W_OK):
            raise InvalidRequestError(f"cannot write in {self._path.parent}", hint="Choose a folder that exists.")
        content = self._path.read_bytes() if self._path.exists() else b""
        try:
            return load_messages(content) if content.strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n") else []
        except InvalidRequestError as error:
            raise InvalidRequestError(f"{self._path}: {error.message}", hint=error.hint) from None

    def append(self, messages: list[ChatMessage]) -> None:
        """Add to what the file holds by now, which another command may have added to."""
        with _locked(self._path.parent):
            self._save([*self.load(), *messages])

    def _save(self, messages: list[ChatMessage]) -> None:
        """All or nothing: the old file stays until the new one is whole."""
        descriptor, draft = tempfile.mkstemp(dir=self._path.parent, prefix=f".{self._path.name}.")
        try:
            with open(descriptor, "w", encoding="ascii") as file:
                file.write(dump_messages(messages) + "\n")
                file.flush()
                os.fsync(descriptor)
            if self._path.exists():
                shutil.copymode(self._path, draft)
            os.replace(draft, self._path)
        finally:
            Path(draft).unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock is on the folder, as saving replaces the file, and a lock file could be left behind."""
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network file systems have no locks
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _start_servers(targets: list[str], opened: ExitStack, asks: bool) -> list[Tool]:
    """The tools of all. One whose name an earlier server has taken gets its server's place, as in `server2_search`."""
    servers = [McpServer(_server_target(text), needs_approval=_may_write if asks else False) for text in targets]
    if servers:  # by default the signal would end this process alone, and leave theirs running
        usual = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        opened.callback(signal.signal, signal.SIGTERM, usual)
    tools: dict[str, Tool] = {}
    for position, server in enumerate(servers, 1):
        for tool in opened.enter_context(server).tools:
            if tool.name in tools:
                tool.name = f"server{position}_{tool.name}"
            if tool.needs_approval:
                tool.needs_approval = partial(_ask_permission, tool.name)
            tools[tool.name] = tool
    return list(tools.values())


def _may_write(tool: Any) -> bool:
    return not (tool.annotations and tool.annotations.read_only_hint)


def _ask_permission(name: str, arguments: dict[str, Any]) -> bool:
    """Raises ToolError for a call that is refused. The run never has to pause, as the decision is made here."""
    if sys.stdin is None or not sys.stdin.isatty():
        note(f"warning: {name} is not marked read-only, and there is no terminal to ask on; --yes allows such tools")
        raise ToolError("The call was refused, as nobody is there to approve it.")
    call = f"{name} {json.dumps(arguments, ensure_ascii=False)}"
    # A line break or an invisible character could make the call look like another.
    call = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in call)
    note(f"Run {call}? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ToolError("The user refused the call.")
    return False


def _server_target(text: str) -> str | list[str]:
    if re.match(r"\s*\w+://", text):
        return text
    try:
        words = shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError as error:
        raise UsageError(f"--mcp has a command that cannot be read: {error}") from None
    if not words:
        raise UsageError("--mcp needs a command or a URL")
    return words
