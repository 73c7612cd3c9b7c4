"""The list of a provider's models."""

from __future__ import annotations

from typing import NamedTuple

from ...runtime.flow import Flow
from ...runtime.http.request import HttpRequest
from ...translation.hosts import Listing
from ...translation.reply.body import BodyReader
from ...values.errors import ProtocolError
from ...values.json import Json
from ..attempts import run_operation
from ..operation import Operation, Plan, parse_or_raise
from ..route import Route

_MAX_PAGES = 1000


class Page(NamedTuple):
    """One page of model ids, and the query that asks for the next."""

    ids: list[str]
    next_query: dict[str, str] | None


class ModelsPage(Operation[Page]):
    """The operation that gets one page of a list of models."""

    kind = "models"

    def __init__(self, plan: Plan, listing: Listing, query: dict[str, str]) -> None:
        super().__init__(plan)
        self._listing = listing
        self._query = query

    def request(self) -> HttpRequest:
        url = self.plan.target.endpoint.full_url(self._listing.url)
        return self.plan.request("GET", url.copy_merge_params(self._query) if self._query else url)

    def result(self, reader: BodyReader) -> Page:
        body = reader.json(list_field="data")  # Together answers with the bare list
        return parse_or_raise(self._page, body, "a list of models")

    def _page(self, body: Json) -> Page:
        ids, next_query = self._listing.parse(body)
        if not all(isinstance(id, str) for id in ids):
            raise TypeError("an id is not a string")
        return Page(list(ids), next_query)


def list_models(route: Route) -> Flow[list[str]]:
    plan = route.plan({})
    host = plan.target.host
    if host.location.needs_lookup:
        yield from route.locate(plan)
    ids: list[str] = []
    for listing in host.listings(plan.target.adapter):
        ids += yield from _all_pages(route, plan, listing)
    return list(dict.fromkeys(ids))


def _all_pages(route: Route, plan: Plan, listing: Listing) -> Flow[list[str]]:
    ids: list[str] = []
    asked: list[dict[str, str]] = []
    query: dict[str, str] | None = {}
    while query is not None:
        if query in asked or len(asked) >= _MAX_PAGES:
            raise ProtocolError("the list of models never ends", provider=plan.target.provider.name)
        asked.append(query)
        page = yield from run_operation(route, ModelsPage(plan, listing, query))
        ids += page.ids
        query = page.next_query
    return ids
