"""Messy histories: mixed origins and dict styles, odd and repeated ids, missing results, blank turns, media."""

import itertools
import json

from hypothesis import strategies as st

from llmbridge import ChatMessage, File, Image, ToolCall

from .mocks import parsed
from .wires import ALL_WIRES, Reply

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)
PDF = b"%PDF-1.7 tides"

_IDS = st.sampled_from(["call_1", "call_2", "toolu_3", "fn.tide|0", "fn.tide:0", "x" * 90, "é", ""])
_NAMES = st.sampled_from(["tide", "clock", "server.tide", "9 lives", "n" * 140])
_MEDIA = st.sampled_from([Image(PNG), File(PDF), File(b"PK\x03\x04", media_type="application/zip")])


@st.composite
def histories(draw):
    """Each text that is not blank is a word of its own, `said1.`, `said2.` and so on."""
    words, history, ids = (f"said{number}." for number in itertools.count()), [], []

    def text():
        return draw(st.sampled_from([None, None, None, "", " \n"])) or (next(words) if draw(st.integers(0, 5)) else "")

    for role in draw(
        st.lists(
            st.sampled_from(["system", "user", "user", "assistant", "assistant", "tool", "tool"]),
            min_size=1,
            max_size=10,
        )
    ):
        if role == "system":
            history.append({"role": draw(st.sampled_from(["system", "developer"])), "content": text()})
        elif role == "user":
            history.append(_user(draw, text()))
        elif role == "tool":
            history.append(_result(draw, ids.pop(draw(st.integers(0, len(ids) - 1))) if ids else draw(_IDS), text()))
        else:
            turn, ids = _assistant(draw, text())
            history.append(turn)
    return history


def _user(draw, text):
    blocks = [{"type": "text", "text": text}]
    forms = [{"role": "user", "content": text}, {"role": "user", "content": blocks}]
    return draw(st.sampled_from([*forms, ChatMessage("user", [text, draw(_MEDIA)])]))


def _result(draw, id, text):
    block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": draw(st.booleans())}
    forms = [{"role": "tool", "tool_call_id": id, "content": text}, {"role": "user", "content": [block]}]
    call = ToolCall(id, "tide")
    return draw(st.sampled_from([*forms, call.result([text, draw(_MEDIA)]), call.result({"$ref": text})]))


def _assistant(draw, text):
    calls = draw(st.lists(st.tuples(_IDS, _NAMES, st.sampled_from([{}, {"port": "Brest"}])), max_size=3))
    style = draw(st.sampled_from([*ALL_WIRES, "chat dict", "anthropic dict"]))
    if style in ALL_WIRES:
        turn = parsed(style, Reply(text, calls, thinking=draw(st.sampled_from(["", "Hm."])))).message
        return turn, [call.id for call in turn.tool_calls]
    if style == "chat dict":
        ending = draw(st.sampled_from([None, -1]))  # which breaks the JSON
        functions = [(id, {"name": name, "arguments": json.dumps(value)[:ending]}) for id, name, value in calls]
        listed = [{"id": id, "type": "function", "function": function} for id, function in functions]
        turn = {"role": "assistant", "content": text, "tool_calls": listed}
    else:
        uses = [{"type": "tool_use", "id": id, "name": name, "input": value} for id, name, value in calls]
        turn = {"role": "assistant", "content": [{"type": "text", "text": text}, *uses]}
    return turn, [id for id, _, _ in calls]
