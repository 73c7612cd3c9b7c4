"""What was changed so that a provider would accept a request."""

from __future__ import annotations

from dataclasses import dataclass

# Every code, with whether it is lossy and what it means. The manual's table is generated from this one.
CODES: dict[str, tuple[bool, str]] = {
    "call_id_rewritten": (False, "A call id that the target refuses is rewritten, in the call and in its result."),
    "name_rewritten": (False, "A tool, argument or speaker name that the target refuses is rewritten for it alone."),
    "field_renamed": (False, "A field of the body is sent under the name that the target has for it."),
    "arguments_wrapped": (False, 'A call\'s broken JSON is sent as `{"invalid_json": text}`.'),
    "result_added": (False, "An unanswered call gets an error result."),
    "result_moved": (False, "A result moves up to directly after its call."),
    "result_as_text": (False, "A result with no call becomes user text."),
    "vendor_data_omitted": (False, "Reasoning, signatures, blocks or fields that the target can't take are left out."),
    "blank_removed": (False, "Blank text, an empty turn or a prefill's trailing white space is removed."),
    "filler_added": (False, "A short turn, a text or a tool's declaration is added where the target demands one."),
    "system_as_user": (False, "A system message is sent in place, as user text, where the target takes none."),
    "turns_merged": (False, "Two turns of one role become one, where the roles must alternate."),
    "media_moved": (False, "Media in a tool result moves to the next user turn."),
    "media_type_corrected": (False, "An attachment is sent under the media type that its bytes show."),
    "file_inlined": (False, "A text file is sent as text."),
    "text_mended": (False, "Half a surrogate pair, which is not valid text, becomes U+FFFD."),
    "schema_reshaped": (False, "A schema is rewritten in an equivalent form that the target takes."),
    "tools_narrowed": (False, "The tool list is narrowed, as the server would ignore the tool choice."),
    "thinking_dropped": (False, "The provider is told to drop thinking that was bound to a changed prefix."),
    "calls_split": (False, "A turn with several calls is sent as one turn for each, followed by its result."),
    "calls_as_text": (False, "Earlier calls and their results are sent as assistant and user text."),
    "request_reshaped": (False, "The same request is put in another way, since the server refused the usual one."),
    "purpose_unused": (False, "The `purpose` of `embed` is not sent, as the wire has no place for it."),
    "option_dropped": (True, "An option that the model refuses or ignores is dropped."),
    "option_clamped": (True, "An option is moved to the nearest value that the model takes."),
    "tool_choice_relaxed": (True, "A forced tool choice becomes `auto`."),
    "tool_dropped": (True, "A built-in tool that the target lacks, such as web search, is left out."),
    "part_replaced": (True, "A part that is empty, or that the target cannot take, is replaced by a short note."),
    "speaker_dropped": (True, "A message's `name` is left out where the target has no place for it."),
    "schema_relaxed": (True, "A schema keyword that the vendor refuses moves into the description."),
    "prefill_continued": (True, "A final assistant turn is followed by a user turn that asks the model to go on."),
    "reasoning_disabled": (True, "Reasoning is turned off, as the model cannot combine it with the request."),
    "history_trimmed": (True, "The oldest turns are dropped after a context overflow."),
    "history_compacted": (True, "The model summarizes the older turns, and the summary is sent in their place."),
    "result_shortened": (True, "A tool result that cannot fit the window is sent with its middle cut out."),
    "text_cut": (True, 'Under `too_long="cut"`, only the start of a text that is too long is embedded.'),
}


@dataclass(frozen=True, slots=True)
class Adjustment:
    """One change to a request.

    Attributes:
        code: The kind of change, which stays the same in later releases.
        path: What was changed, such as `messages[3]` or `temperature`.
        message: Why, for a person to read.
        lossy: Whether the model does not get something that you wrote or asked for.
    """

    code: str
    path: str
    message: str
    lossy: bool

    def __str__(self) -> str:
        return f"{self.path}: {self.message} ({self.code})"


def adjustment(code: str, path: str, message: str) -> Adjustment:
    return Adjustment(code, path, message, lossy=CODES[code][0])


class AdjustmentWarning(UserWarning):
    """A lossy adjustment was made under `on_unsupported="warn"`."""
