"""What every kind of auth does."""

from __future__ import annotations

from contextvars import Context

from ...catalog.location import Place
from ..deadline import Deadline
from ..flow import Flow, done
from ..request import HttpRequest


class Auth:
    """The source of one provider's credentials, which threads and tasks share. This base adds none."""

    def with_context(self, context: Context) -> Auth:
        """The auth for a call that was made in `context`, and may be read in another, as a stream may."""
        return self

    def locate(self, place: Place, deadline: Deadline) -> Flow[None]:
        """Tell the place the region or the project that goes with the credentials."""
        return done()

    def locate_offline(self, place: Place) -> Flow[None]:
        """The same, as far as local configuration tells."""
        return done()

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        """Put the credentials on the request with `request.authorize`, which also names the secrets to scrub."""
        return done()

    def renew(self, rejected: HttpRequest, deadline: Deadline) -> Flow[Auth | None]:
        """Fetch credentials in place of those that the provider rejected. If they differ, give what signs with them."""
        return done()
