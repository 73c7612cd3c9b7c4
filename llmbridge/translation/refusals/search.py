"""The search for a request that the server takes: which repairs to try, in which order, and when to give up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

from ...catalog.rules import Rule
from ...values.errors import LlmError
from ...values.json import encode
from ..request.prepare import RenderedRequest, own_provider_options
from . import history, options, schemas
from .reading import Refusal, Repair, SchemaGuess, objects_in
from .vocabulary import (
    NEVER_REPAIRED,
    NO_TOOLS,
    NO_VISION,
    PATH_OF_A_TURN,
    REASONING,
    TEMPLATE,
    TOOL_CHOICE,
    TOOL_RESULT,
    UNSUPPORTED,
    any_of,
)

_MOST_GUESSES = 4  # at one refusal
_MOST_REPAIRS = 16  # in one call

# A server's failure counts as a refusal only with words such as these.
_REFUSES = any_of(
    UNSUPPORTED,
    TEMPLATE,
    "invalid",
    "must ",
    "cannot (be|use)",
    "grammar",
    "alternat",
    "too large",
    r"\bonly\b",
    "should be",
    "out of range",
    "(load|decode|identify) (the )?image",
)
# Tools are refused only beside one of these, which can give way. A model's name may hold such a word too.
_BESIDE_TOOLS = any_of(rf"(?<![\w-]){REASONING}\b", r"(?<!up)stream", "format", "json", "choice.{0,3}(is|value)")
# A caller's field under one of these is known by its own name.
_CONTAINERS = (
    "generationConfig",
    "inferenceConfig",
    "additionalModelRequestFields",
    "output_config",
    "options",
    "text",
)


class RepairSearch:
    """One call's repairs at one target.

    A repair is kept when the server's next answer is a reply or another refusal. It is taken back when the same refusal
    comes again. `render` gives the request as it would be under more rules.
    """

    def __init__(self, render: Callable[[Repair], RenderedRequest]) -> None:
        self._render = render
        self.rules: Repair = ()  # all that the latest request was sent under
        self.schema_guesses: set[Rule] = set()  # those of the rules that hold only for this call's schemas
        self.first_refusal: LlmError | None = None
        self.first_kind = ""
        self._kinds: Counter[str] = Counter()
        self._kept: Repair = ()
        self._identity: str | None = None  # of the refusal that is being answered
        self._untried: Iterator[Repair] = iter(())
        self._guesses = 0
        self._sent: set[object] = set()

    def on_error(self, error: LlmError, rendered: RenderedRequest) -> bool:
        """Whether there is a repair to try. Raises the first refusal once the repairs are used up."""
        refusal = Refusal(error, rendered)
        if error.error_type == "server" and not refusal.says(_REFUSES):
            return False
        self._sent.add(_key(rendered))
        if refusal.identity != self._identity:
            self._kept, self._identity, self._guesses = self.rules, refusal.identity, 0
            self.first_kind = self.first_kind or refusal.kind
            refusal.repeats = self._kinds[refusal.kind]
            self._kinds[refusal.kind] += 1
            self._untried = repairs_for(refusal)
        has_tries_left = self._guesses < _MOST_GUESSES and len(self._sent) <= _MOST_REPAIRS
        if has_tries_left and any(map(self.take, self._untried)):
            self._guesses += 1
            self.first_refusal = self.first_refusal or error
            return True
        self.rules = self._kept
        if error.error_type == "context_length":  # shortening the history may yet help
            return False
        first = self.first_refusal or error
        if first is not error or refusal.says(TEMPLATE, NO_TOOLS, NO_VISION):
            first.retryable = False  # whatever its status says, the same request would be refused again
        if first is error:
            return False
        if first.message != error.message:
            first.hint = f"The request was repaired, and then refused again: {error.message}"
        raise first

    def take(self, repair: Repair) -> bool:
        """Use the repair, if it makes a request that has not been refused. Only the rules that change it are kept."""
        rules = tuple(dict.fromkeys((*self._kept, *repair)))
        if not repair or (key := self._key_under(rules)) is None or key in self._sent:
            return False
        self.rules = self._fewest(rules, rules, key)
        if isinstance(repair, SchemaGuess):
            self.schema_guesses.update(repair)
        return True

    def adopt(self, rules: Repair) -> bool:
        """Try first what another call has found. This call's own repair is the next, if the refusal comes again."""
        own = self.rules
        if not self.take(rules):
            return False
        self._untried, self._guesses = chain([own], self._untried), self._guesses - 1
        return True

    def _fewest(self, rules: Repair, suspects: Repair, key: object) -> Repair:
        """Without the suspects that change nothing. They go by halves, since each try renders the whole request."""
        fewer = tuple(rule for rule in rules if rule not in suspects)
        if fewer and self._key_under(fewer) == key:
            return fewer
        if middle := len(suspects) // 2:
            rules = self._fewest(self._fewest(rules, suspects[:middle], key), suspects[middle:], key)
        return rules

    def _key_under(self, rules: Repair) -> object:
        try:
            return _key(self._render(rules))
        except LlmError:
            return None


def _key(rendered: RenderedRequest) -> object:
    """Equal for equal requests, though a renamed field has changed its place among the others."""
    return str(rendered.url), hash(encode(dict(sorted(rendered.body.items()))))


def repairs_for(refusal: Refusal) -> Iterator[Repair]:
    """What may cure a refusal, the likeliest first. Most change nothing in a given request, and cost no attempt."""
    if refusal.says(NEVER_REPAIRED) or _blames_provider_options(refusal):
        return
    if refusal.says(NO_VISION) and not refusal.blames(TOOL_RESULT):
        return
    if refusal.error.error_type == "context_length":
        yield from options.for_limit(refusal)
        if refusal.error.status_code == 413 and history.attachments_named(refusal):
            yield from history.for_attachments(refusal)
        return
    if refusal.says(NO_TOOLS) and not refusal.says(_BESIDE_TOOLS):
        return
    yield from chain(options.for_fields(refusal), options.for_cache(refusal), schemas.for_tool_fields(refusal))
    yield from history.for_call_ids(refusal)
    # An error about one of these may quote any word, so nothing else is read into it.
    if schemas.is_about_a_schema(refusal):
        yield from schemas.for_schemas(refusal)
    elif history.is_about_state(refusal):
        yield from history.for_state(refusal)
    elif history.attachments_named(refusal):
        yield from history.for_attachments(refusal)
    else:
        if not refusal.says(TEMPLATE):  # its error quotes the template's source
            if refusal.blames(TOOL_CHOICE):  # if the two clash, the format can be had in another way
                yield from schemas.for_output(refusal)
            yield from chain(
                options.for_sampling(refusal), schemas.for_tool_choice(refusal), options.for_limit(refusal)
            )
            yield from chain(options.for_stream(refusal), schemas.for_output(refusal))
        yield from options.for_reasoning(refusal)
        yield from options.for_quoted_value(refusal)
        if refusal.blames("schemas?") and not refusal.says(PATH_OF_A_TURN, TEMPLATE):
            yield from schemas.for_schemas(refusal)
        yield from history.for_turns(refusal)


def _blames_provider_options(refusal: Refusal) -> bool:
    """Whether the first field that it names is one that the caller wrote for this provider."""
    rendered = refusal.rendered
    written = own_provider_options(rendered.options.get("provider_options"), rendered.target)
    names = [name for name in written if name not in _CONTAINERS]
    names += [name for key in _CONTAINERS if isinstance(written.get(key), dict) for name in written[key]]
    # A server may name such a field by a type that it holds.
    names += [kind for node in objects_in(written) if "_" in (kind := str(node.get("type")))]
    theirs = [at for name in names if (at := refusal.position_of(name)) is not None]
    spellings = (spelling for option in options.SPELLINGS.values() for spelling in option)
    ours = [at for name in spellings if theirs and (at := refusal.position_of(name)) is not None]
    return bool(theirs) and min(theirs) <= min(ours, default=min(theirs))
