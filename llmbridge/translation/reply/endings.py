"""How a reply really ended, where the server's word for it misleads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...catalog.wordings import BORROWED_FINISHES, DISCARDED_TURNS, FAILED_FINISHES, UNFINISHED_TURNS
from ...values.adjustments import Adjustment, adjustment
from ...values.errors import InvalidOutputError, LlmError, ServerError
from ...values.messages import ChatMessage
from ...values.parts import Reasoning, Text, ToolCall
from ...values.replies import ChatResponse, Choice
from ...values.vendor_data import ANTHROPIC

if TYPE_CHECKING:
    from ..request.prepare import Prepared

_CALL_AS_TEXT = "Turn on the server's tool call parser for this model, or use another model."


def settle(choice: Choice) -> None:
    """Read another wire's finish reason, and never announce calls that are not there."""
    if choice.stop_reason == "other":
        choice.stop_reason = BORROWED_FINISHES.get(_word(choice), "other")
    if choice.stop_reason == "tool_calls" and not choice.message.calls:
        choice.stop_reason = "stop" if choice.text.strip() else "other"


def failure_in(reply: ChatResponse[Any], status: int | None, is_step: bool) -> LlmError | None:
    """The error that a finish reason stands for. A run has no use for a discarded turn, so there it is one too."""
    for choice in reply.choices:
        if choice.stop_reason != "other":
            continue
        word = _word(choice)
        lost_its_calls = BORROWED_FINISHES.get(word) == "tool_calls"
        if word in FAILED_FINISHES:
            error_type, message = FAILED_FINISHES[word], "the provider failed while writing the reply"
        elif is_step and (word in DISCARDED_TURNS or lost_its_calls):
            error_type, message = "server", "the provider could not use what the model wrote"
        elif is_step and word in UNFINISHED_TURNS:
            error_type, message = UNFINISHED_TURNS[word], "the provider stopped before the answer"
        else:
            continue
        reason = choice.raw_stop_reason
        retryable = False if error_type == "timeout" else None  # the server has spent up to an hour on it
        message += f" (finish reason: {reason})"
        return LlmError(status or 200, error_type, message, retryable, code=reason, body=reply.raw)
    return None


def check_was_read(reply: ChatResponse[Any]) -> None:
    """Raise for an empty reply to a prompt that was never read."""
    if not reply.usage.input_tokens and all(map(_is_empty_stop, reply.choices)):
        raise ServerError("the reply is empty, and the server read no input token", body=reply.raw)


def _is_empty_stop(choice: Choice) -> bool:
    message = choice.message
    is_blank = all(type(part) is Text and not part.text.strip() for part in message.parts)
    return choice.stop_reason == "stop" and is_blank and not (message.native and "audio" in message.native.fields)


def check_step(reply: ChatResponse[Any], prepared: Prepared) -> None:
    """Raise for a turn with which a run can neither go on nor end. A ServerError has it asked again."""
    if reply.stop_reason in ("tool_calls", "pause", "content_filter"):
        return
    from ...schema.answer import after_reasoning

    reason, parts, hint = reply.raw_stop_reason, reply.message.parts, None
    text = after_reasoning(reply.text).strip()
    says_nothing = not text and all(type(part) in (Text, Reasoning) for part in parts)
    if reply.stop_reason == "length":
        if not says_nothing:
            return
        why = "the reply was cut off by the token limit before its answer began"
        raise InvalidOutputError(why, partial=reply, hint="Raise max_tokens, or ask for less reasoning.")
    if reply.stop_reason == "other" and (says_nothing or reply.tool_calls):
        why = f"the reply ended abnormally (finish reason: {reason})"
    elif says_nothing:
        if _is_deliberate_silence(reply, prepared):
            return
        why = "the model's turn holds only reasoning" if reply.reasoning or reply.text.strip() else "the reply is empty"
    elif _is_call(text, prepared):
        why, hint = "the model wrote a tool call as text, which is never run", _CALL_AS_TEXT
    else:
        return
    raise ServerError(f"the run got no answer: {why}", code=reason, body=reply.raw, partial=reply, hint=hint)


def _is_deliberate_silence(reply: ChatResponse[Any], prepared: Prepared) -> bool:
    """On the Messages wire, a model that has nothing to add to a tool's result ends its turn with no block."""
    is_silent = not reply.message.parts and prepared.target.protocol == ANTHROPIC
    return is_silent and prepared.messages[-1].role == "tool"


def _is_call(text: str, prepared: Prepared) -> bool:
    if not prepared.toolset.tools or not any(mark in text for mark in "<[{("):
        return False
    from .text_calls import is_call_as_text

    return is_call_as_text(text, {tool.name for tool in prepared.toolset.tools if tool.name}, bool(prepared.output))


def missing_choices(reply: ChatResponse[Any], asked: int) -> Adjustment:
    return adjustment("option_clamped", "n", f"{reply.provider} gave {len(reply.choices)} of the {asked} choices")


def reveal_cutoff(choice: Choice) -> None:
    """The reply used up its limit, and the server calls it complete."""
    calls = choice.message.calls
    ends_in_broken_call = choice.stop_reason == "tool_calls" and calls and calls[-1].error
    if choice.stop_reason == "stop" or ends_in_broken_call:
        choice.stop_reason = "length"


def break_unbegun_call(cut: ChatMessage) -> None:
    """A last call with no arguments yet would pass for a sound one that takes none."""
    last = cut.parts[-1] if cut.parts else None
    if type(last) is ToolCall and last.raw_arguments.strip() in ("", "{}"):
        last.mark_broken("the reply was cut off before its arguments")


def _word(choice: Choice) -> str:
    return (choice.raw_stop_reason or "").strip().lower()
