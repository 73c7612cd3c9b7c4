"""The search for a request that the server takes: which repairs to try, in which order, and when to give up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from ...catalog.rules import Rule
from ...values.errors import LlmError
from ...values.json import encode
from ..request.prepare import RenderedRequest, own_provider_options
from . import history, options, schemas
from .reading import UNSUPPORTED, Refusal, Repair

_MOST_GUESSES = 4  # at one refusal
_MOST_REPAIRS = 16  # in one call

# No changed request may get round these: policy, guards, billing, keys, and a model that does not exist.
_NEVER = (
    r"\bpolic(y|ies)|moderat|flagged|safety|guardrail|inappropriate|harmful|prohibited"
    r"|violat(es|ion of)|content filter"
    r"|\bcredits?\b|billing|balance|quota|afford|payment|subscription|(your|free|paid) (\w+ )?(plan|tier)|spend"
    r"|api[ _-]?key|unauthori[sz]ed|credentials"
    r"|(unknown|invalid|no such) model|model\W+(\S+ ){0,2}(not found|does not exist)"
)
_NOT = r"(not|n't|no longer) support\w*\W+(\w+\W+){0,2}"
_IS_NOT = r" (is |are )?(currently )?(not (supported|enabled|available)|unsupported)"
_QUALIFIED = r"(?![\w-]|\W+(choice|format|type|size|url|of|in|with|when|and|while|role|message|at once|larger)s?\b)"
_NO_TOOLS = (
    rf"{_NOT}({options.TOOLS}){_QUALIFIED}(?! (use|call))"
    rf"|(?<!parallel )(?<!strict )(?<!forced )\b({options.TOOLS}){_IS_NOT}"
    r"(?! (in|with|when|while|together)\b)|endpoints.{0,20}support tool use|enable-auto-tool-choice|requires --jinja"
)
_NO_VISION = (
    rf"{_NOT}(images?( inputs?)?|vision|multi-?modal){_QUALIFIED}"
    rf"|(image inputs?|images|vision|multi-?modal( \w+)?){_IS_NOT}"
    r"(?! (in|for) \W?(tool|role|assistant|system))|not a (multi-?modal|vision|vlm)|mmproj|text-only"
    r"|unknown variant \W?(input_)?image|only supported by certain models|support image input"
)
# A server's failure counts as a refusal only with words such as these.
_REFUSES = rf"{UNSUPPORTED}|{history.TEMPLATE}|invalid|must |cannot be|grammar|alternat|too large"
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
        self.first_refusal: LlmError | None = None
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
            self._untried = repairs_for(refusal)
        has_tries_left = self._guesses < _MOST_GUESSES and len(self._sent) <= _MOST_REPAIRS
        if has_tries_left and any(map(self.take, self._untried)):
            self._guesses += 1
            self.first_refusal = self.first_refusal or error
            return True
        if error.error_type == "context_length":  # shortening the history may yet help
            return False
        first = self.first_refusal or error
        if first is not error or refusal.says(f"{history.TEMPLATE}|{_NO_TOOLS}|{_NO_VISION}"):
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
        for rule in rules:
            if self._key_under(fewer := _without(rules, rule)) == key:
                rules = fewer
        self.rules = rules
        return True

    def _key_under(self, rules: Repair) -> object:
        try:
            return _key(self._render(rules))
        except LlmError:
            return None


def _key(rendered: RenderedRequest) -> object:
    """Equal for equal requests, though a renamed field has changed its place among the others."""
    return str(rendered.url), hash(encode(dict(sorted(rendered.body.items()))))


def _without(rules: Iterable[Rule], rule: Rule) -> Repair:
    return tuple(each for each in rules if each is not rule)


def repairs_for(refusal: Refusal) -> Iterator[Repair]:
    """What may cure a refusal, the likeliest first. Most change nothing in a given request, and cost no attempt."""
    if refusal.says(f"{_NEVER}|{_NO_VISION}") or _blames_provider_options(refusal):
        return
    if refusal.error.error_type == "context_length":
        yield from options.for_limit(refusal)
        if refusal.error.status_code == 413 and history.attachments_named(refusal):
            yield from history.for_attachments(refusal)
        return
    if refusal.says(_NO_TOOLS) and not refusal.says(f"{options.REASONING}|stream|format|json|choice.{{0,3}}(is|value)"):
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
        if not refusal.says(history.TEMPLATE):  # its error quotes the template's source
            yield from chain(
                options.for_sampling(refusal), schemas.for_tool_choice(refusal), options.for_limit(refusal)
            )
            yield from chain(options.for_stream(refusal), schemas.for_output(refusal))
        yield from options.for_reasoning(refusal)
        yield from history.for_turns(refusal)


def _blames_provider_options(refusal: Refusal) -> bool:
    """Whether the first field that it names is one that the caller wrote for this provider."""
    rendered = refusal.rendered
    written = own_provider_options(rendered.options.get("provider_options"), rendered.target)
    names = [name for name in written if name not in _CONTAINERS]
    names += [name for key in _CONTAINERS if isinstance(written.get(key), dict) for name in written[key]]
    theirs = [at for name in names if (at := refusal.position_of(name)) is not None]
    spellings = (spelling for option in options.SPELLINGS.values() for spelling in option)
    ours = [at for name in spellings if theirs and (at := refusal.position_of(name)) is not None]
    return bool(theirs) and min(theirs) <= min(ours, default=min(theirs))
