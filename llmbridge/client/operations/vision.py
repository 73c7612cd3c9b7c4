"""Asks whether a model can see, at a server that would otherwise answer as if the images were not there."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from ...catalog.rules import AllowValues
from ...runtime.flow import Flow
from ...runtime.http.request import HttpRequest
from ...translation.reply.body import BodyReader
from ...values.errors import LlmError, ProtocolError, UnsupportedError
from ...values.json import encode
from ...values.media import Media
from ...values.messages import ChatMessage, content_parts
from ..attempts import Attempts
from ..operation import Operation, Plan
from ..route import Route, Sender

_NO_SUCH_ROUTE = (400, 403, 404, 405, 501)  # a proxy may pass on chats alone
# The addresses and models that can see, for a client and its copies. A no is not kept, so that a new pull takes effect.
_WITH_VISION: WeakKeyDictionary[Sender, set[object]] = WeakKeyDictionary()


class VisionCheck(Operation[bool | None]):
    """The request for whether the model has vision. Its result is None where the server does not say."""

    kind = "vision"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        target = plan.target
        self._query = target.adapter.vision_query(target.endpoint.require_base_url(), target.model or "")

    def request(self) -> HttpRequest:
        return self.plan.request("POST", self.plan.target.endpoint.full_url(self._query.url), encode(self._query.body))

    def result(self, reader: BodyReader) -> bool | None:
        try:
            return None if reader.status in _NO_SUCH_ROUTE else self._query.read(reader.json())
        except ProtocolError:
            return None


def check_vision(route: Route, plan: Plan, history: Sequence[ChatMessage]) -> Flow[LlmError | None]:
    """The error for an image in the newest user turn of a model without vision. Other images become notes."""
    target, known = plan.target, _WITH_VISION.setdefault(route.sender, set())
    identity = target.endpoint.base_url, target.model
    if identity in known or not target.model or not any(map(_has_image, history)):
        return None
    can_see = yield from Attempts(route, VisionCheck(plan)).flow()
    if isinstance(can_see, LlmError):
        return can_see
    if can_see:
        known.add(identity)
    if can_see is not False:
        return None
    if any(map(_has_image, _question(history))):
        hint = "Use a model that has vision, or leave the image out."
        why = f"{target.name} has no vision, so it would answer without the image"
        return UnsupportedError(why, provider=target.provider.name, model=target.model, hint=hint)
    plan.target = target.with_rules([AllowValues("image_type", ())])
    return None


def _question(history: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """The newest user turn, which may be several messages in a row."""
    end = next((index + 1 for index in reversed(range(len(history))) if history[index].role == "user"), 0)
    start = next((index + 1 for index in reversed(range(end)) if history[index].role != "user"), 0)
    return history[start:end]


def _has_image(message: ChatMessage) -> bool:
    if message.plain:
        return False
    media = (part for part in content_parts(message) if isinstance(part, Media))
    return any((part.as_its_content().media_type or "").startswith("image/") for part in media)
