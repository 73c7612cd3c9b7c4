"""The `llmbridge` command."""

from __future__ import annotations

import argparse
import io
import logging
import sys
import warnings
from collections.abc import Sequence

from ..adapters import PROTOCOLS
from ..catalog.rules import EFFORTS
from ..values.errors import LlmError
from ..version import __version__
from .chat import chat
from .commands import convert, models, providers
from .doctor import doctor
from .map import count, dollars, encoding, map_rows
from .terminal import NoteHandler, UsageError, note, report, silence

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    usual_handler, logging.lastResort = logging.lastResort, NoteHandler(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *place: note(f"warning: {message}")
            status: int = arguments.command(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has all that it wants
        silence(sys.stdout)
        return 0
    except KeyboardInterrupt:
        note("")
        return INTERRUPTED
    except UsageError as error:
        note(f"error: {error}")
        return WRONG_USAGE
    except LlmError as error:
        report(error)
    except OSError as error:
        note(f"error: {error.strerror}" + (f": {error.filename}" if error.filename else ""))
    except Exception as error:
        note(f"error: {type(error).__name__}: {error}")
    finally:
        logging.lastResort = usual_handler
    return FAILED


def _parser() -> argparse.ArgumentParser:
    # Suppressed defaults let these stand before the command or after it.
    target = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    target.add_argument("-p", "--provider", metavar="PROVIDER[/MODEL]", help="default: $LLMBRIDGE_PROVIDER")
    target.add_argument("--base-url", metavar="URL", help="default: the provider's own")
    target.add_argument("--region", metavar="NAME", help="on Bedrock and Vertex; default: the cloud's variables")
    target.add_argument("--project", metavar="ID", help="on Vertex; default: the cloud's variables")
    target.add_argument("--base-model", metavar="MODEL", help="the model behind a deployment's name or an ARN")
    parser = argparse.ArgumentParser("llmbridge", description="One client for every LLM provider.", parents=[target])
    parser.add_argument("--version", action="version", version=f"llmbridge {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    added = {}
    for command in (chat, map_rows, doctor, convert, models, providers):
        name, summary = command.__name__.partition("_")[0], command.__doc__
        added[name] = commands.add_parser(name, help=summary, description=summary, parents=[target])
        added[name].set_defaults(command=command)

    option = added["chat"].add_argument
    option("prompt", nargs="*", metavar="PROMPT", help="piped text is added to it; with neither, chat is interactive")
    option("--system", metavar="TEXT", help="a system message for this command alone")
    option("--attach", metavar="FILE", action="append", default=[], help="an image, a PDF or a text file; repeatable")
    option("--history", metavar="FILE", help="continue the conversation in this file, and save it there")
    option("--mcp", metavar="COMMAND_OR_URL", action="append", default=[], help="an MCP server's tools; repeatable")
    option("--yes", action="store_true", help="run MCP tools that are not marked read-only without asking")
    option("--search", action="store_true", help="let the model search the web, and print its sources")
    option("--json", action="store_true", help="print the whole reply as JSON")
    option("--dry-run", action="store_true", help="print the request, and send nothing")

    option = added["map"].add_argument
    option("input", metavar="INPUT", help="CSV, JSON Lines or a JSON array; - is standard input")
    option("--output", metavar="FILE", help="JSON Lines, a .csv, or - for standard output; answered rows are skipped")
    option("--template", metavar="TEXT", help="each row's prompt, with {column} filled in; default: its prompt")
    option("--id", metavar="COLUMN", help="what tells rows apart; default: id, or else the row's number")
    option("--encoding", type=encoding, metavar="NAME", help="the input's, if it is neither UTF-8 nor UTF-16")
    option("--system", metavar="TEXT", help="a system message for every row")
    option("--schema", metavar="FILE", help="a JSON Schema that every answer must match")
    option("--max-tokens", type=count, metavar="N", help="the most tokens in an answer")
    option("--temperature", type=float, metavar="NUMBER", help="how freely the model chooses its words")
    option("--seed", type=int, metavar="N", help="asks for answers that can be repeated")
    option("--reasoning", choices=EFFORTS, metavar="EFFORT", help=", ".join(EFFORTS))
    option("--cache", metavar="FILE", help="keeps the replies in this SQLite file, so that none is paid for twice")
    option("--batch", action="store_true", help="go through the provider's batches, at half price; needs --cache")
    option("--dry-run", action="store_true", help="print the rows' number, the first request and the estimate")
    option("--concurrency", type=count, default=64, metavar="N", help="the most rows at once; default: %(default)s")
    option("--max-cost", type=dollars, metavar="DOLLARS", help="send no more rows once this run has spent so much")

    option = added["convert"].add_argument
    option("file", nargs="?", default="-", metavar="FILE", help="a JSON body; default: standard input")
    option("--to", required=True, choices=PROTOCOLS, metavar="PROTOCOL", help=", ".join(PROTOCOLS))
    option("--from", dest="source", choices=PROTOCOLS, metavar="PROTOCOL", help="default: detected")
    return parser
