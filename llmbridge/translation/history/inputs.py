"""The `messages` argument, read from every form that it takes, and histories as stored text."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...values.errors import InvalidRequestError, malformed
from ...values.forms.blocks import as_dict, is_content_type, within
from ...values.forms.read import read_common, read_message
from ...values.forms.stored import check_version, from_record, to_record, version_for
from ...values.json import Json, without, write_unknown
from ...values.messages import ChatMessage, build_message
from ...values.parts import Part, Text
from ...values.replies import ChatResponse

if TYPE_CHECKING:
    from ..option_types import Messages

_ITEM_ENDINGS = (
    *("_call", "_output", "reasoning", "compaction", "compaction_trigger", "program", "item_reference"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
    *("additional_tools", "configuration_update", "reasoning_deadline", "current_time_reminder"),
)
_OTHER_BLOCKS = {
    **dict.fromkeys(("tool-call", "tool-result", "tool-invocation"), "Vercel's AI SDK"),
    **dict.fromkeys(("tool_call", "invalid_tool_call", "text-plain"), "LangChain"),
}
_CONVERSE_BLOCKS = {"text", "image", "document", "toolUse", "toolResult", "reasoningContent"}
_OTHER_FORM = "Write the message as a ChatMessage, or as a dict of Chat Completions, Responses, Anthropic or Gemini."

_DAMAGED = "Restore the history from a copy, or correct the place that the message names."


class History:
    """Messages, and the index in the caller's list that each came from."""

    def __init__(self, messages: list[ChatMessage], indexes: Sequence[int] = ()) -> None:
        self.messages = messages
        self.indexes = indexes or range(len(messages))

    def path(self, index: int) -> str:
        return f"messages[{self.indexes[index]}]"

    def paths(self) -> dict[int, str]:
        """Each message's path, by the message's identity."""
        return {id(message): self.path(index) for index, message in enumerate(self.messages)}


def read_history(given: Any, is_responses: bool = False) -> History:
    """With `is_responses`, it is known to be the `input` of that wire, so an item may be of any type."""
    if isinstance(given, str):
        return History([build_message("user", [Text(given)])])
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable) or hasattr(given, "model_dump"):
        raise malformed("messages", "a string or a list of messages", given)
    given = list(given)
    common: list[Any] = [
        read_common(item) if type(item) is dict else item if isinstance(item, ChatMessage) else None for item in given
    ]
    return History(common) if all(common) else _read_mixed(given, common, is_responses)


def _read_mixed(given: list[Any], common: list[ChatMessage | None], is_responses: bool) -> History:
    """`common` has the items that are read already."""
    messages: list[ChatMessage] = []
    indexes: list[int] = []
    items: dict[int, list[Part]] = {}  # Responses writes one turn as several items; their parts, by the turn's index
    for index, message in enumerate(common):
        if message:
            messages.append(message)
            indexes.append(index)
            continue
        read, is_item = _read_other(given[index], f"messages[{index}]", is_responses)
        if is_item and read[0].role == "assistant":
            if len(messages) - 1 in items:
                items[len(messages) - 1] += read[0].parts
                continue
            items[len(messages)] = list(read[0].parts)
        messages += read
        indexes += [index] * len(read)
    for index, parts in items.items():
        messages[index] = messages[index].with_parts(parts)
    return History(messages, indexes)


def _read_other(item: Any, path: str, is_responses: bool) -> tuple[list[ChatMessage], bool]:
    """The messages, and whether they are an item of Responses."""
    if isinstance(item, ChatResponse):
        return [item.message], False
    try:
        if (fields := as_dict(item)) is not None:
            return _read_dict(fields, is_from_sdk=not isinstance(item, Mapping), is_responses=is_responses)
    except InvalidRequestError as error:
        raise within(path, error) from None
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(f"{path} is malformed: {error}") from None
    except RecursionError:
        raise InvalidRequestError(f"{path} is nested too deeply, or contains itself") from None
    raise malformed(path, "a ChatMessage, a ChatResponse or a message dict", item)


def _read_dict(fields: Json, is_from_sdk: bool, is_responses: bool) -> tuple[list[ChatMessage], bool]:
    if fields.get("parts") is not None and not fields.get("content"):
        from ...adapters.gemini.response import read_turn

        return read_turn(fields), False
    if _is_item(fields, is_responses):
        from ...adapters.openai_responses.response import read_item

        return [read_item(fields)], True
    if _is_converse(fields.get("content")):
        raise InvalidRequestError("content has blocks of Bedrock's Converse, which are not read", hint=_OTHER_FORM)
    messages = read_message(_as_turn(fields) if is_from_sdk else fields)
    if is_from_sdk and fields.get("annotations") and "llmbridge" not in fields:
        from ...values.forms.citations import read_annotations

        messages[-1].cited = tuple(read_annotations(fields["annotations"], messages[-1].content or "")) or None
    if not messages[-1].plain and "llmbridge" not in fields:
        _refuse_other_forms(fields, messages[-1])
    return messages, False


def _is_converse(content: object) -> bool:
    blocks = content if isinstance(content, list) else ()
    return any(isinstance(block, dict) and len(block) == 1 and block.keys() <= _CONVERSE_BLOCKS for block in blocks)


def _refuse_other_forms(fields: Json, message: ChatMessage) -> None:
    """What passes for an unknown block or field, and is another library's way to write something that matters."""
    if message.role == "user" and fields.get("images"):
        raise InvalidRequestError("images is a field of Ollama's own API, which is not read", hint=_OTHER_FORM)
    content = fields.get("content")
    for index, block in enumerate(content if isinstance(content, list) else ()):
        kind = block.get("type") if isinstance(block, dict) else None
        if isinstance(kind, str) and kind in _OTHER_BLOCKS:
            what = f"a {kind} block of {_OTHER_BLOCKS[kind]}"
            raise InvalidRequestError(f"content[{index}] is {what}, which is not read", hint=_OTHER_FORM)


def _as_turn(sdk_fields: Json) -> Json:
    """An SDK's message object, less what describes the reply and is refused in a request."""
    audio = sdk_fields.get("audio")
    return without({**sdk_fields, "audio": audio and {"id": audio.get("id")}}, "annotations")


def _is_item(fields: Json, is_responses: bool) -> bool:
    kind, role = fields.get("type"), fields.get("role")
    if kind is not None and kind != "message":
        is_known = str(kind).endswith(_ITEM_ENDINGS) and kind not in ("tool_call", "invalid_tool_call")
        is_known |= is_responses and isinstance(kind, str) and not is_content_type(kind)
        return is_known if role is None else kind == "additional_tools"
    if role != "assistant" or "tool_calls" in fields or "llmbridge" in fields:
        return False
    content = fields.get("content")
    if isinstance(content, str):  # Anthropic's replies have the same type, and always a list
        return kind == "message" or fields.get("phase") is not None
    kinds = [each.get("type") for each in content if isinstance(each, dict)] if isinstance(content, list) else []
    is_marked = kind == "message" and (is_responses or "status" in fields)
    return is_marked or "output_text" in kinds or fields.get("phase") is not None


def dump_messages(messages: Messages) -> str:
    """The history as JSON that loses nothing. It is ASCII, so any file encoding or text column can hold it."""
    history = read_history(messages).messages
    records = [to_record(message) for message in history]
    try:
        return json.dumps({"version": version_for(history), "messages": records}, default=write_unknown)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"a message holds something that JSON cannot: {error}") from None


def load_messages(text_or_bytes: str | bytes) -> list[ChatMessage]:
    """The history that `dump_messages` wrote, or a JSON list of Chat or Anthropic dicts."""
    if not isinstance(text_or_bytes, str | bytes | bytearray):
        raise malformed("load_messages()", "given JSON text or bytes", text_or_bytes)
    try:
        stored = json.loads(text_or_bytes.removeprefix("\ufeff") if isinstance(text_or_bytes, str) else text_or_bytes)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"the history is not valid JSON: {error}", hint=_DAMAGED) from None
    try:
        return _read_stored(stored)
    except InvalidRequestError as error:
        if error.hint == InvalidRequestError.hint:  # that one speaks of a request
            error.hint = _DAMAGED
        raise


def _read_stored(stored: object) -> list[ChatMessage]:
    if isinstance(stored, list):
        return read_history(stored).messages
    if not isinstance(stored, dict):
        raise malformed("the history", 'a list of messages, or {"version": 1, "messages": [...]}', stored)
    check_version(stored.get("version"), "version")
    if not isinstance(records := stored.get("messages"), list):
        raise malformed("messages", "a list", records)
    return [from_record(record, f"messages[{index}]") for index, record in enumerate(records)]
