"""Bedrock's frames give the right reply or the right error, and botocore agrees on what they hold."""

import itertools
import json

import httpx
import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from llmbridge import Client, LlmError, ProtocolError, Provider, StreamInterruptedError
from llmbridge.adapters.anthropic import AnthropicAdapter
from llmbridge.adapters.aws_frames import ChunkParser, FrameParser
from tests.support.frames import chunk_frames, event_frame, frame, header, prelude
from tests.support.mocks import parsed
from tests.support.wires import ANTHROPIC, MODELS, Reply

REPLY = Reply("Haute 🌊 mer.", [("call_1", "tide", {"port": "Brest"})], thinking="Hm.")
STREAM = chunk_frames(REPLY.events(ANTHROPIC))
OPENING = chunk_frames(REPLY.events_through(ANTHROPIC, "Haute"))


class FramedAdapter(AnthropicAdapter):
    framer = ChunkParser


def client_given(*chunks, status=200, headers=None):
    async def pieces():
        for chunk in chunks:
            yield chunk

    def http_client(kind, content):
        transport = httpx.MockTransport(lambda request: httpx.Response(status, headers=headers, content=content()))
        return kind(transport=transport, trust_env=False)

    return Client(
        Provider("anthropic", FramedAdapter(), "http://127.0.0.1"),
        model=MODELS[ANTHROPIC],
        max_retries=0,
        http_client=http_client(httpx.Client, lambda: iter(chunks)),
        async_http_client=http_client(httpx.AsyncClient, pieces),
    )


def split(data, cuts):
    return [data[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), len(data)])]


@given(st.lists(st.integers(0, len(STREAM)), max_size=30))
def test_frames_split_anywhere_give_the_plain_reply(cuts):
    assert client_given(*split(STREAM, cuts)).stream("Hello.").response == parsed(ANTHROPIC, REPLY)


def test_frames_cut_anywhere_are_never_a_reply():
    for end in [*range(1, 40), *range(40, len(STREAM), 7), len(STREAM) - 1]:
        with pytest.raises(StreamInterruptedError):
            client_given(STREAM[:end]).stream("Hello.", on_delta=len)


@given(st.integers(0, len(STREAM) - 1), st.integers(0, 7))
def test_any_flipped_bit_is_a_protocol_error(position, bit):
    damaged = bytearray(STREAM)
    damaged[position] ^= 1 << bit
    with pytest.raises(ProtocolError):
        client_given(bytes(damaged)).stream("Hello.", on_delta=len)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (event_frame("chunk", {})[:-1] + b"?", "checksum is wrong"),
        (b"<html>Bad gateway</html>", "not an AWS event stream"),
        (prelude(0, 0), "too short"),
        (prelude(40, 25), "too short"),
        (prelude(1 << 31, 0), "larger than"),
        (frame(b"\x09name", b"{}"), "name runs past"),
        (frame(b"\x01n\x07\x00\x09value", b"{}"), "value runs past"),
        (frame(b"\x01n\x0a", b"{}"), "unknown type"),
        (event_frame("chunk", {"bytes": "a"}), "no base64"),
        (event_frame("chunk", []), "no base64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_frame_is_a_protocol_error_that_keeps_the_text_before_it(mode, bad, cause):
    pieces = []
    with pytest.raises(ProtocolError, match=cause) as caught:
        await mode(client_given(OPENING + bad + STREAM).stream, "Hello.", on_delta=pieces.append)
    assert caught.value.partial.text == "".join(pieces) == "Haute"


def test_a_frame_of_an_unknown_kind_is_passed_over():
    assert client_given(event_frame("heartbeat", {}) + STREAM).stream("Hello.").response.text == REPLY.text


ERRORS = [
    (400, "ValidationException", "Malformed input request.", "invalid_request"),
    (400, "ValidationException", "Input Tokens Exceeded: too many.", "context_length"),
    (400, "ServiceQuotaExceededException", "No more.", "quota"),
    (403, "ExpiredTokenException", "The token has expired.", "authentication"),
    (403, "InvalidSignatureException", "It does not match.", "authentication"),
    (403, "AccessDeniedException", "Not for you.", "permission"),
    (408, "ModelTimeoutException", "Too slow.", "timeout"),
    (424, "ModelStreamErrorException", "It broke.", "server"),
    (429, "ModelNotReadyException", "Wait.", "overloaded"),
    (429, "ThrottlingException", "Too many tokens: input token count is over the rate.", "rate_limit"),
    (429, "ThrottlingException", "Too many tokens per day.", "quota"),
    (500, "InternalServerException", "It broke.", "server"),
]


@pytest.mark.parametrize(("status", "kind", "message", "error_type"), ERRORS)
def test_an_aws_error_means_the_same_in_a_header_and_in_a_frame(status, kind, message, error_type):
    headers = {"x-amzn-errortype": f"{kind}:http://internal.example/"}
    refusing = client_given(json.dumps({"message": message}).encode(), status=status, headers=headers)
    failing = client_given(OPENING + event_frame(kind[0].lower() + kind[1:], {"message": message}))
    for client in (refusing, failing):
        with pytest.raises(LlmError) as caught:
            client.stream("Hello.", on_delta=len)
        error = caught.value
        assert (error.error_type, error.message, error.code.lower()) == (error_type, message, kind.lower())


def test_an_error_frame_gives_the_message_in_its_headers():
    headers = header(":message-type", "error") + header(":error-code", "Boom") + header(":error-message", "It broke.")
    with pytest.raises(LlmError, match="It broke") as caught:
        client_given(frame(headers, b"")).stream("Hello.", on_delta=len)
    assert (caught.value.code, caught.value.error_type) == ("Boom", "server")


def test_a_model_that_needs_an_inference_profile_says_so():
    body = b'{"message": "Invocation of this model with on-demand throughput is not supported."}'
    with pytest.raises(LlmError) as caught:
        client_given(body, status=400).chat("Hello.")
    assert "`us.`" in caught.value.hint


VALUES = [
    b"\0",
    b"\1",
    b"\2a",
    b"\3ab",
    b"\4abcd",
    b"\5" + bytes(8),
    b"\6\0\2ab",
    b"\10" + bytes(8),
    b"\11" + bytes(16),
]
EVENTS = st.tuples(st.lists(st.sampled_from(VALUES), max_size=40), st.text(max_size=9), st.binary(max_size=50))


@given(st.lists(EVENTS, max_size=4), st.lists(st.integers(0, 600), max_size=9))
def test_botocore_reads_the_same_events(events, cuts):
    data = b""
    for values, name, payload in events:
        others = b"".join(b"\2%02d%b" % each for each in enumerate(values))
        data += frame(others + header(":event-type", name), payload)
    judge, framer = EventStreamBuffer(), FrameParser()
    judge.add_data(data)
    ours = [event for piece in split(data, cuts) for event in framer.feed(piece)]
    assert ours == [(each.headers[":event-type"].encode(), each.payload) for each in judge]
    assert len(ours) == len(events) and not list(framer.finish())
