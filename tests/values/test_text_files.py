"""Text is text, whatever media type its upload claimed."""

import base64
import json

import pytest

from llmbridge import ChatMessage, File

from ..support.mocks import codes, prepared


def sent(wire, data, media_type):
    return prepared(wire, [ChatMessage("user", ["Read it.", File(data, media_type=media_type, filename="upload")])])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "claimed",
    ["application/vnd.ms-excel", "application/octet-stream", "video/mp2t", "image/svg+xml", "application/pdf"],
)
def test_text_is_sent_as_text(wire, claimed, encoding):
    request = sent(wire, "city;größe".encode(encoding), claimed)
    assert "city;größe" in json.dumps(request.body, ensure_ascii=False)
    assert not any(adjustment.lossy for adjustment in request.adjustments)


@pytest.mark.parametrize(
    "data", [b"%PDF-1.4 plain", b"\n%PDF-1.4 plain", b"PK\x03\x04", b"a\0b\0", b"\xd0\xcf\x11\xe0"]
)
def test_other_bytes_are_not(data):
    assert "file_inlined" not in codes(sent("anthropic", data, "application/pdf"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_base64_may_be_in_either_alphabet(encode):
    data = b"\xfb\xff\xfe\xfb"
    assert File.from_base64(encode(data).decode().rstrip("="), "application/zip").data == data
