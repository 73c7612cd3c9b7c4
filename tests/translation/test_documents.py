"""`citations=True` cites documents by their place, and a file that one provider stores goes to no other."""

import json

import pytest

from llmbridge import ChatMessage, Citation, Client, File, LlmError, ToolCall, force_tool
from tests.support.file_vendors import CHART, REPORT, FileVendor, asking, refusal
from tests.support.mocks import client_given, codes, prepared
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES

TABLE = File("a,b\r\n1,2".encode("utf-16"), filename="table.csv")
CONVERSE = "bedrock-converse"
CLAUDE = "anthropic.claude-sonnet-4-6"
ENABLED = {"enabled": True}


def test_every_document_is_cited_wherever_it_is():
    written = {"type": "document", "source": {"type": "file", "file_id": "file_1"}, "citations": {"enabled": False}}
    history = [
        *asking(REPORT, CHART, written),
        ChatMessage("assistant", tool_calls=[ToolCall("1", "read", "{}")]),
        ChatMessage("tool", [TABLE], tool_call_id="1"),
    ]
    first, _, last = prepared(ANTHROPIC, history, citations=True).body["messages"]
    assert [block.get("citations") for block in first["content"]] == [ENABLED, None, ENABLED, None]
    source = {"type": "text", "media_type": "text/plain", "data": "a,b\n1,2"}
    assert last["content"][0]["content"] == [
        {"type": "document", "source": source, "title": "table.csv", "citations": ENABLED}
    ]
    assert written["citations"] == {"enabled": False}


def test_converse_cites_with_claude():
    request = Client(CONVERSE, model=CLAUDE, region="us-east-1").prepare(asking(REPORT, TABLE), citations=True)
    report, table, _ = request.body["messages"][0]["content"]
    assert report["document"]["citations"] == table["document"]["citations"] == ENABLED
    assert table["document"]["source"] == {"text": "a,b\n1,2"}
    cited = {"location": {"documentPage": {"documentIndex": 1, "start": 2, "end": 3}}}
    content = [{"citationsContent": {"content": [{"text": "Five."}], "citations": [cited]}}]
    body = {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": "end_turn"}
    reply = client_given(CONVERSE, json.dumps(body).encode()).chat("Hello.")
    assert reply.citations == [Citation(start=0, end=5, document=1, pages=(2, 2))]


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        *((wire, {}) for wire in (CHAT, RESPONSES, GEMINI)),
        (ANTHROPIC, {"response_format": {"type": "object", "properties": {"a": {"type": "string"}}}}),
        (
            ANTHROPIC,
            {"tools": [{"name": "read", "input_schema": {"type": "object"}}], "tool_choice": force_tool("read")},
        ),
    ],
)
def test_citations_that_cannot_be_had_are_a_lossy_adjustment(provider, options):
    request = prepared(provider, asking(REPORT, TABLE), citations=True, **options)
    assert any(each.lossy and each.path == "citations" for each in request.adjustments)
    assert "citations" not in json.dumps(request.body) and "file_inlined" in codes(request)


def test_a_citation_goes_back_only_with_its_document():
    client, history = FileVendor(ANTHROPIC).client(), asking(TABLE)
    reply = client.chat(history, citations=True)
    assert [(each.document, each.pages) for each in reply.citations] == [(0, (3, 4))]
    history += [reply.message, *asking()]
    assert "document_index" in json.dumps(client.prepare(history, citations=True).body)
    assert "document_index" not in json.dumps(client.prepare(history).body)


@pytest.mark.parametrize("upload_over", [None, 0])
def test_a_cited_pdf_has_its_name_as_its_title(upload_over):
    bodies = []
    client = FileVendor(ANTHROPIC).client(
        upload_over=upload_over, on_attempt=lambda each: bodies.append(each.request.body)
    )
    client.chat(asking(REPORT), citations=True)
    assert bodies[0]["messages"][0]["content"][0]["title"] == "report.pdf"
    assert REPORT.native is None


@pytest.mark.parametrize(
    ("files", "is_kept"), [([REPORT], True), ([], False), ([File(b"%PDF-1.7", filename="other.pdf")], False)]
)
def test_a_citation_whose_document_was_trimmed_away_is_not_sent(files, is_kept):
    cited = {"type": "page_location", "cited_text": "Five.", "document_index": 0, "document_title": "report.pdf"}
    answer = {"role": "assistant", "content": [{"type": "text", "text": "Five.", "citations": [cited]}]}
    request = prepared(ANTHROPIC, [*asking(*files), answer, *asking()], citations=True)
    assert ("document_index" in json.dumps(request.body)) == is_kept != ("vendor_data_omitted" in codes(request))


@pytest.mark.parametrize("provider", [ANTHROPIC, RESPONSES, GEMINI])
def test_a_gemini_uri_goes_only_to_gemini(provider):
    file = File(url="https://generativelanguage.googleapis.com/v1beta/files/a1", media_type="application/pdf")
    request = prepared(provider, asking(file))
    assert (f'"{file.url}"' in json.dumps(request.body)) == (provider == GEMINI) != ("part_replaced" in codes(request))


@pytest.mark.parametrize(
    ("status", "message", "hint"),
    [
        (413, "Request exceeds the maximum size.", "upload_over"),
        (404, "File `file_01Abc` not found.", "file_01Abc"),
        (404, "Files [file-Abc] were not found", "file-Abc"),
        (403, "You do not have permission to access the File a1b2 or it may not exist.", "a1b2"),
        (404, "The model does not exist.", "model id"),
    ],
)
def test_a_hint_names_the_cure_or_the_file(status, message, hint):
    vendor = FileVendor(ANTHROPIC)
    vendor.before = lambda request: refusal(status, message)
    with pytest.raises(LlmError) as raised:
        vendor.client().chat("Hello.")
    assert hint in raised.value.hint
