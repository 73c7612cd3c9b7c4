"""Repairs for a refusal that is about the history: replayed state, attachments, call ids and the order of roles."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...catalog.models import NO_THOUGHT_SIGNATURE
from ...catalog.rules import (
    FillField,
    LimitCallIds,
    RefuseContent,
    RefusePart,
    RequireHistory,
    Rule,
    SetProfileField,
    SystemMessages,
)
from ...values.media import File, Image, Media
from ...values.messages import ChatMessage
from ..history.trim import as_sent
from ..repair.refused import fingerprint, media_in, newest_question, state_of
from .reading import Refusal, Repair
from .vocabulary import (
    BLANK,
    DUPLICATE,
    MISSING,
    OUTSIDE_THE_REQUEST,
    PATH_OF_A_TURN,
    TEMPLATE,
    TOOL_RESULT,
    UNSUPPORTED,
    any_of,
)

# What a server gave out in one turn, and checks when it comes back.
_STATE = any_of(
    *("signature", "encrypt", "decrypt", "redacted_thinking", "bound to a different conversation"),
    r"\bitem\b(?! count).{0,40}(\bid\b|found|reasoning|required)",
    r"\binput\[\d+\]\.id",
    r"reasoning.{0,3}(item|block|content|detail)",
    r"thinking\W{0,2} (or .{0,22})?blocks?",
    r"(messages|content)\S{0,60}\.thinking",
)
_IMAGES = any_of("image", "picture", "pixel", "图片|图像", r"\b(png|jpe?g|gif|webp)\b")
_FILES = any_of("pdf", r"document(?!ation)", r"\bfiles?\b", "file_", "audio", "video")
_ANY_MEDIA = any_of(r"\bmedia", "mime", "attachment", "base64", "inline_?data")
_LINKS = any_of("download", "fetch", r"\burl\b")
_PART_TYPE = r"(item|part|block|content) type"
_TOO_MANY = any_of("too many", "at most", "up to", "more than", "(maximum|max) (number|of)")
_CALL_ID = r"(call|tool_?use|tool use)\S{0,12}[ _.]?ids?\b"
_SYSTEM_ROLE = any_of(
    "system.?(role|message|prompt|instruction)",
    "developer instruction",  # Google's name for it
    "role.{0,60}system",
    r"['\"`]system['\"`]",
    r"(?m:^system[:.])",
)
_SPEAKER = any_of(r"messages\S{0,60}\.name\b", r"['\"`]name['\"`]")
_ANY_FIELD = any_of("[a-z]_[a-z]", r"['`\"]")
# A server names one fault in each refusal. After so many, all the suspects go, or a long history would stay spoilt.
_STALE_TURNS_NAMED = 2
_ATTACHMENTS_NAMED = 6
_NO_SIGNATURE = {"google": {"thought_signature": NO_THOUGHT_SIGNATURE}}

# The shapes that change no word of a history, each with the words that call for it.
_SHAPES: tuple[tuple[Rule, str], ...] = (
    (SystemMessages("no_developer"), r"developer(?! instruction)"),
    (
        SystemMessages("single"),
        r"system.{0,60}(first|begin|start|after|one|once|multiple)|(one|multiple|single) system",
    ),
    (SystemMessages("leading"), r"system.{0,60}(first|begin|start|after|position|follow)"),
    (
        RequireHistory("user_first"),
        r"alternat|(first|start|begin).{0,60}user|no user|user (query|message|turn)|at least one",
    ),
    (RequireHistory("alternating"), r"alternat|consecutive|successive|in a row|interleav"),
    (RequireHistory("assistant_after_results"), r"alternat|after.{0,12}\btool\b|\btool\b.{0,40}follow"),
    (RequireHistory("single_calls"), r"(single|one|multiple|parallel).{0,12}(tool|function|call)"),
    (RequireHistory("no_empty_assistant"), any_of(BLANK, "either content")),
    (RequireHistory("no_blank_text"), BLANK),
    (RequireHistory("valid_arguments"), r"arguments"),
)
# These are tried only where the error calls for them.
_NAMED_SHAPES: tuple[tuple[Rule, str], ...] = (
    (RequireHistory("no_prefill"), r"prefill|prefix|(last|final) (role|message|turn)|ends? with"),
    (RequireHistory("string_content"), r"content.{0,80}(string|\bstr\b)|concatenate|(single|one)\W{1,2}text"),
    (FillField("content", "", "calls"), r"content.{0,80}(null|none|required|missing|string)|missing.{0,12}content"),
    (RefusePart("reasoning"), rf"{TEMPLATE}(?s:.{{0,1000}})(thinking|reasoning)"),
    (RequireHistory("one_word_names"), f"{_SPEAKER}.{{0,60}}(pattern|match|long)"),
    (
        RequireHistory("no_speaker_names"),
        any_of(f"{_SPEAKER}.{{0,60}}{UNSUPPORTED}", rf"{UNSUPPORTED}.{{0,40}}\Wname\W"),
    ),
)


def is_about_state(refusal: Refusal) -> bool:
    return refusal.says(_STATE)


def for_state(refusal: Refusal) -> Iterator[Repair]:
    """Signatures, encrypted reasoning and item ids that came from the server and go back to it."""
    turns = [message for message in as_sent(list(refusal.rendered.messages)) if state_of(message)]
    if refusal.says("bound to a different conversation"):
        yield (RefuseContent("binding", [fingerprint(turn) for turn in turns]),)
        return
    if refusal.says(MISSING):
        if refusal.says("reasoning.content"):  # an empty one counts as missing at some servers
            yield (FillField("reasoning_content", " ", "calls"),)
            yield FillField("reasoning_content", " ", "calls"), FillField("reasoning_content", " ")
        if refusal.says("thought.?signature"):
            yield (FillField("extra_content", _NO_SIGNATURE, "first_call"),)
        if refusal.says("thinking") and "thinking" not in refusal.body:  # it thinks unasked, and can be told not to
            yield SetProfileField("reasons_by_default", True), SetProfileField("thinking_off", "disabled")
    elif refusal.says(UNSUPPORTED, "reasoning_content") and not refusal.says("verif|invalid"):
        yield (RefusePart("reasoning"),)
    places = {*refusal.located, *re.findall(r"[\w-]{4,}", refusal.raw)}
    named = [turn for turn in turns if not places.isdisjoint(state_of(turn))]
    for suspects in (named, turns) if refusal.repeats < _STALE_TURNS_NAMED else (turns,):
        yield (RefuseContent("state", [fingerprint(turn) for turn in suspects]),)


def attachments_named(refusal: Refusal) -> tuple[type[Media], ...]:
    """The kinds of attachment that the error is about, of those that the request holds."""
    kinds: tuple[type[Media], ...] = tuple(
        kind for kind, words in ((Image, _IMAGES), (File, _FILES)) if refusal.says(words)
    )
    held = [part for message in refusal.request.messages for part in media_in(message)]
    if not kinds and (refusal.says(_ANY_MEDIA) or (refusal.says(_LINKS) and refusal.error.status_code != 404)):
        kinds = (Image, File)
    if not kinds and refusal.says(_PART_TYPE) and refusal.says(UNSUPPORTED):
        kinds = (File,)  # if it means an image, the model has no vision
    if not kinds and refusal.says(TOOL_RESULT) and refusal.says("string"):
        held = [part for each in refusal.request.messages if each.role == "tool" for part in media_in(each)]
        kinds = (Image, File)
    return tuple(kind for kind in kinds if any(isinstance(part, kind) for part in held))


def for_attachments(refusal: Refusal) -> Iterator[Repair]:
    """Those in the newest user turn are the question itself, and are never replaced."""
    kinds, history = attachments_named(refusal), as_sent(list(refusal.rendered.messages))
    question = newest_question(history)

    def held_by(messages: Iterator[ChatMessage] | list[ChatMessage]) -> list[Media]:
        return [part for message in messages for part in media_in(message) if isinstance(part, kinds)]

    every, earlier = held_by(history), held_by(each for each in history if each is not question)
    named = [part for part in every if _is_named(part, refusal)]
    counts = [int(each) for each in refusal.numbers if 0 < each < len(every)]
    if counts and refusal.says(_TOO_MANY):
        oldest = earlier[: len(every) - max(counts)]
        yield (RefuseContent("attachment", list(map(fingerprint, oldest)), beside=list(map(fingerprint, every))),)
        return
    if named:
        is_question = not any(part is each for part in named for each in earlier)
        guesses = [named if is_question or refusal.repeats < _ATTACHMENTS_NAMED else earlier]
    else:  # what a reply has followed was probably taken once
        answered = max((index for index, each in enumerate(history) if each.role == "assistant"), default=0)
        unanswered = held_by(each for each in history[answered:] if each is not question)
        guesses = [unanswered, sorted(earlier, key=lambda part: len(part.url or part.base64))[-1:], earlier]
    for guess in guesses:
        yield (RefuseContent("attachment", [fingerprint(part) for part in guess]),)


def _is_named(media: Media, refusal: Refusal) -> bool:
    if any(name and name in refusal.raw for name in (media.url, media.filename)):
        return True
    references = refusal.rendered.references
    upload = references.id_of(media) if references else None
    return any(text.endswith(upload or media.url or media.base64 or "\0") for text in refusal.located)


def for_call_ids(refusal: Refusal) -> Iterator[Repair]:
    ids = [call.id for message in refusal.request.messages for call in message.calls]
    if not (ids and refusal.says(_CALL_ID)):
        return
    lengths = {int(each) for each in refusal.numbers if 4 <= each <= 1024}
    if refusal.says(DUPLICATE, "reused|repeated|already"):
        yield (RequireHistory("unique_call_ids"),)
    elif lengths and refusal.says(r"long|max|at most|exceed|less than|<"):
        yield (LimitCallIds(min(lengths)),)
    elif lengths and refusal.says("length|characters|digits"):
        yield (LimitCallIds(min(lengths - set(map(len, ids)) or lengths), exact=True),)
    elif refusal.says("pattern|match|characters|alphanumeric|long"):
        yield (LimitCallIds(40, pattern="[A-Za-z0-9_-]+"),)
        yield (LimitCallIds(9, exact=True),)


def for_turns(refusal: Refusal) -> Iterator[Repair]:
    """Plainer and plainer histories, down to user and assistant text in turn."""
    named = tuple(rule for rule, words in (*_SHAPES, *_NAMED_SHAPES) if refusal.says(words))
    yield named
    if refusal.says(BLANK, MISSING) and refusal.says("content"):  # even beside calls
        yield *named, FillField("content", refusal.rendered.target.adapter.filler, "calls")
    no_system = SystemMessages("none")
    is_about_system = refusal.says(_SYSTEM_ROLE)
    if is_about_system:
        if not refusal.says(UNSUPPORTED):  # the role may be taken in its usual place
            yield SystemMessages("leading"), SystemMessages("single")
        yield (no_system,)
    is_about_roles = is_about_system or refusal.says(TEMPLATE, r"\broles?\b", "alternat")
    # vLLM passes on a template's own words with no sign of where they come from, and those name no field.
    is_bare_400 = refusal.error.status_code == 400 and refusal.error.error_type == "invalid_request"
    is_unexplained = is_bare_400 and not refusal.param and not refusal.says(_ANY_FIELD, OUTSIDE_THE_REQUEST)
    if not (is_about_roles or is_unexplained or refusal.says(PATH_OF_A_TURN)):
        return
    steps = (*(rule for rule, _ in _SHAPES), RequireHistory("string_content"))
    yield steps
    if is_about_roles:
        if not named:
            yield *steps, LimitCallIds(9, exact=True), FillField("content", "", "calls")
        yield *steps, no_system
        yield *steps, no_system, RequireHistory("calls_as_text")
