"""Clients with no socket, for tests that make thousands of calls or must control each read."""

import json

import httpx

from llmbridge import Client

from .wires import MODELS, PLACES


def client_given(wire, *chunks):
    """A client whose every request is answered with 200 and these reads."""
    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=iter(chunks)))
    http_client = httpx.Client(transport=transport, trust_env=False)
    # With no address, each new client of Bedrock would take ten milliseconds to read AWS's configuration.
    place = PLACES[wire] | {"base_url": "http://127.0.0.1:9"} if wire in PLACES else {}
    return Client(wire, model=MODELS.get(wire), api_key="key", max_retries=0, http_client=http_client, **place)


def parsed(wire, reply):
    """The ChatResponse for a Reply, as if that wire's vendor had sent it."""
    return client_given(wire, json.dumps(reply.body(wire)).encode()).chat("Hello.")


def prepared(provider, messages="Hello.", **options):
    client = Client(provider, model=MODELS.get(provider), on_unsupported="adjust", **PLACES.get(provider, {}))
    return client.prepare(messages, **options)


def codes(request):
    return [adjustment.code for adjustment in request.adjustments]
