"""Tools that stay out of a run's requests until the model finds them, and the search by which it does."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from heapq import nlargest

from ..tools.definition import Tool
from ..tools.inputs import AnyTool
from ..values.errors import InvalidRequestError
from ..values.json import dumps, loads
from ..values.messages import ChatMessage

_NAME = "find_tools"
_DESCRIPTION = (
    "Search for more tools. Many exist that you cannot see yet, so search before you say that you cannot do something. "
    "The tools that it finds can be called from your next turn on."
)
_QUERY = {"type": "string", "description": "A few words for what the tool should do, or its name."}
_PARAMETERS = {"type": "object", "properties": {"query": _QUERY}, "required": ["query"]}

_MOST_FOUND = 10
_LEAST_SHARE_OF_BEST = 0.25  # a weaker match shares only a common word with the query
_NAME_WEIGHT, _DESCRIPTION_WEIGHT, _PARAMETER_WEIGHT = 3.0, 1.0, 0.5
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"?')  # if a string had to be closed, each quote in it would start a new search
_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # in these scripts each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")


class DeferredTools:
    """A run's tools, of which some are deferred. The history alone says which of those a step is offered."""

    def __init__(self, tools: Sequence[AnyTool]) -> None:
        if any(tool.name == _NAME for tool in tools):
            raise InvalidRequestError(
                f"a tool is named {_NAME!r}, as is the one that finds deferred tools",
                hint='Rename yours with tool(existing, name="...").',
            )
        self.finder = Tool(_NAME, _DESCRIPTION, _PARAMETERS, self._find)
        self._deferred = {tool.name: tool for tool in tools if isinstance(tool, Tool) and tool.defer}
        self._always = [*(tool for tool in tools if not (isinstance(tool, Tool) and tool.defer)), self.finder]
        self._found: dict[str, Tool] = {}  # in the order of finding, so that the request's tools only ever grow
        self._search_ids: set[str] = set()  # the ids of calls to the search tool
        self._read_count = 0

    def offered(self, history: Sequence[ChatMessage], forced: str | None) -> list[AnyTool]:
        """`history` is the run's, which only grows. A tool that was called or is `forced` needs no finding."""
        for message in history[self._read_count :]:
            for call in message.calls:
                (self._search_ids.add if call.name == _NAME else self._search_ids.discard)(call.id)
                self._offer(call.name)
            if message.tool_call_id in self._search_ids and not message.result.is_error:
                for quoted in _QUOTED.findall(message.result.text):  # `around_tool` may have put words around them
                    with suppress(ValueError):
                        self._offer(loads(quoted))
        self._read_count = len(history)
        if forced:
            self._offer(forced)
        return [*self._always, *self._found.values()]

    def _offer(self, name: str) -> None:
        if tool := self._deferred.get(name):
            self._found[name] = tool

    def _find(self, query: str, **ignored: object) -> str:
        names = self._best_matches(query)
        if not names:
            return "No tool matches. Try other words."
        return f"You can now call: {', '.join(map(dumps, names))}."

    def _best_matches(self, query: str) -> list[str]:
        """Tools that the query names come first. After that, a word counts for more the fewer tools have it."""
        scores: dict[str, float] = defaultdict(float)
        for word in dict.fromkeys(_words(query)):
            if weights := self._index.get(word):
                rarity = math.log(1 + len(self._deferred) / len(weights))
                for name, weight in weights.items():
                    scores[name] += rarity * weight
        best = nlargest(_MOST_FOUND, scores, key=scores.__getitem__)
        close = [name for name in best if scores[name] >= _LEAST_SHARE_OF_BEST * scores[best[0]]]
        named = [name for name in (query.strip(), *re.split(r"[\s,]+", query)) if name in self._deferred]
        return list(dict.fromkeys(named + close))[:_MOST_FOUND]

    @cached_property
    def _index(self) -> dict[str, dict[str, float]]:
        """For each word, the names of the tools that have it, with the weight of the place where it stands."""
        index: dict[str, dict[str, float]] = defaultdict(dict)
        for name, tool in self._deferred.items():
            properties = tool.parameters.get("properties")
            parameters = " ".join(map(str, properties)) if isinstance(properties, dict) else ""
            places = (parameters, _PARAMETER_WEIGHT), (tool.description, _DESCRIPTION_WEIGHT), (name, _NAME_WEIGHT)
            for text, weight in places:
                for word in set(_words(text or "")):
                    index[word][name] = index[word].get(name, 0) + weight
        return index


def _words(text: str) -> Iterator[str]:
    """Each word less its English ending, so that "tracking parcels" finds `trackParcel`."""
    return (_ENDING.sub("", word) for word in _WORD.findall(_CAMEL_CASE.sub(" ", text).casefold()))
