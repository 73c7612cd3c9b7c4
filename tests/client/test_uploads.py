"""With `upload_over`, a large file is uploaded once to whoever is asked, and the history stays portable."""

import asyncio
import io
import json
import pickle
import time
from pathlib import Path

import anthropic
import httpx
import httpx2
import openai
import pytest

from llmbridge import (
    APITimeoutError,
    BudgetError,
    ChatMessage,
    Client,
    ConfigurationError,
    File,
    Image,
    LlmError,
    Meter,
    RateLimit,
    ResponseCache,
    ToolCall,
    UnsupportedError,
    dump_messages,
    load_messages,
)
from llmbridge.sdk import http_client
from llmbridge.testing import FakeClient
from tests.support.file_vendors import CHART, FILE_WIRES, OVER, REPORT, FileVendor, asking, form_of, refusal
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply, sse

TWO_DAYS = 48 * 3600


@pytest.fixture(params=FILE_WIRES)
def vendor(request):
    return FileVendor(request.param)


def on_files(response):
    return lambda request: response if "/files" in request.url.path else None


def on_chats(response):
    return lambda request: None if "/files" in request.url.path else response


class Store(dict):
    set = dict.__setitem__


async def test_a_file_is_uploaded_once_by_its_content(vendor, any_mode):
    client = vendor.client()
    await any_mode(client.chat, asking(REPORT, CHART))
    await any_mode.read(client.with_options(timeout=5), load_messages(dump_messages(asking(REPORT, CHART))))
    expected = [REPORT.data] if vendor.wire == CHAT else [REPORT.data, CHART.data]
    assert vendor.uploaded == expected and vendor.read == [expected, expected]


def test_nothing_is_uploaded_unasked_or_in_vain(vendor):
    vendor.client(upload_over=None).chat(asking(REPORT))
    vendor.client(upload_over=2 * OVER).chat(asking(REPORT))
    client = vendor.client(on_unsupported="raise")
    client.prepare(asking(REPORT))
    client.chat(asking(File(b"words " * OVER, filename="notes.txt")))
    with pytest.raises(UnsupportedError):
        client.chat(asking(REPORT), citations=True, response_format="json")
    with pytest.raises(BudgetError):
        client.chat(asking(REPORT), meter=Meter(max_tokens=0))
    assert vendor.file_requests == []


def test_a_file_in_turns_that_are_cut_is_not_uploaded():
    vendor = FileVendor(ANTHROPIC)
    history = [*asking(REPORT), ChatMessage("assistant", "Five."), *asking()]
    vendor.client(on_overflow="trim", on_unsupported="adjust").chat(history, max_context_tokens=500)
    assert vendor.file_requests == []


@pytest.mark.parametrize("provider", ["bedrock/us.anthropic.claude-sonnet-4-6", "vertex/gemini-4-hydrogen"])
def test_a_cloud_with_no_files_is_not_asked(provider):
    vendor = FileVendor(ANTHROPIC if "claude" in provider else GEMINI)
    place = {"region": "us-east-1"} if "claude" in provider else {"region": "us-east5", "project": "acme"}
    vendor.client(provider, **place).chat(asking(REPORT))
    assert len(vendor.requests) == 1


def test_a_tool_result_goes_by_reference(vendor):
    call = ChatMessage("assistant", tool_calls=[ToolCall("call_1", "read", "{}")])
    vendor.client().chat([*asking(), call, ChatMessage("tool", [REPORT], tool_call_id="call_1")])
    assert vendor.read == [[] if vendor.wire == GEMINI else [REPORT.data]]


async def test_concurrent_calls_share_an_upload(mode):
    vendor = FileVendor(ANTHROPIC)
    client = slow_client(vendor)
    await mode.at_once(client.chat, *[asking(REPORT)] * 6)
    assert len(vendor.uploaded) == 1 and vendor.read == 6 * [[REPORT.data]]


def slow_client(vendor):
    def blocking(request):
        time.sleep(0.02)
        return vendor.answer(request)

    async def awaited(request):
        await asyncio.sleep(0.02)
        return vendor.answer(request)

    return vendor.client(
        http_client=httpx.Client(transport=httpx.MockTransport(blocking)),
        async_http_client=httpx.AsyncClient(transport=httpx.MockTransport(awaited)),
    )


async def test_no_call_waits_for_an_upload_that_cannot_go_on():
    vendor = FileVendor(ANTHROPIC)
    client = slow_client(vendor)
    cancelled, waiting = (asyncio.ensure_future(client.achat(asking(REPORT), deadline=5)) for _ in range(2))
    await asyncio.sleep(0.005)
    cancelled.cancel()
    await waiting
    blocked = asyncio.ensure_future(client.achat(asking(CHART)))
    await asyncio.sleep(0.005)
    client.chat(asking(CHART), deadline=5)
    await blocked
    assert vendor.read == [[REPORT.data], [CHART.data], [CHART.data]]


async def test_a_lost_upload_is_made_again_and_is_not_replaced_by_a_note(vendor, mode):
    client, history = vendor.client(max_retries=0), asking(REPORT)
    history += [(await mode(client.chat, history)).message, *asking()]
    vendor.files.clear()
    reply = await mode(client.chat, history)
    assert vendor.read == 2 * [[REPORT.data]] and len(vendor.uploaded) == 2 and not reply.adjustments


def test_an_old_upload_is_not_used(vendor, monkeypatch):
    client, later = vendor.client(), time.time() + TWO_DAYS
    client.chat(asking(REPORT))
    monkeypatch.setattr(time, "time", lambda: later)
    client.chat(asking(REPORT))
    assert len(vendor.uploaded) == 2


def test_a_server_that_loses_every_file_gets_the_bytes(vendor):
    vendor.before = lambda request: vendor.files.clear()
    vendor.client().chat(asking(REPORT))
    assert vendor.read == [[]] and len(vendor.uploaded) == 2


def test_a_server_that_refuses_references_gets_the_bytes():
    vendor = FileVendor(CHAT)
    vendor.before = lambda request: refusal(400, "Unknown: file_id") if b"file_id" in request.content else None
    client = vendor.client()
    assert not client.chat([*asking(REPORT), ChatMessage("assistant", "Five."), *asking()]).adjustments
    assert REPORT.base64.encode() in vendor.requests[-1].content and len(vendor.requests) == 3
    client.chat(asking(File(REPORT.data + b".")))
    assert len(vendor.requests) == 4


def test_a_file_that_is_refused_inline_too_does_not_end_the_references():
    vendor = FileVendor(CHAT)
    client, vendor.before = vendor.client(), on_chats(refusal(400, "Invalid file_data"))
    with pytest.raises(LlmError):
        client.chat(asking(File(REPORT.data + b".")))
    vendor.before = lambda request: None
    client.chat(asking(REPORT))
    assert vendor.read == [[REPORT.data]]


async def test_calls_that_wait_for_an_upload_do_not_go_inline_after_its_429():
    vendor, other, answers = FileVendor(ANTHROPIC), FileVendor(ANTHROPIC, "other"), [refusal(429)]
    vendor.before = lambda request: answers.pop() if answers else None
    client = slow_client(vendor).with_options(replicas=[other.client()])
    await asyncio.gather(*(client.achat(asking(REPORT)) for _ in range(4)))
    assert vendor.read + other.read == 4 * [[REPORT.data]]


async def test_a_replica_that_is_down_is_left_after_one_upload(vendor, mode, waits):
    other, vendor.before = FileVendor(vendor.wire, "other"), lambda request: refusal(503)
    await mode(vendor.client(replicas=[other.client()]).chat, asking(REPORT))
    assert len(vendor.requests) == 1 and other.read == [[REPORT.data]] and not waits


def test_the_bytes_go_inline_when_no_replica_can_store_them(waits):
    vendor, other = FileVendor(ANTHROPIC), FileVendor(ANTHROPIC, "other")
    vendor.before, other.before = on_files(refusal(503)), lambda request: refusal(401)
    vendor.client(replicas=[other.client()]).chat(asking(REPORT))
    assert vendor.read == [[]]


@pytest.mark.parametrize("url", ["https://other.test:x/", "upload?id=1"])
def test_the_bytes_go_inline_when_the_upload_url_is_none(url):
    vendor = FileVendor(GEMINI)
    vendor.before = on_files(httpx.Response(200, headers={"x-goog-upload-url": url}))
    assert vendor.client().chat(asking(REPORT)).text == "Five." and len(vendor.file_requests) == 1


def test_a_media_type_cannot_add_a_header():
    vendor = FileVendor(GEMINI)
    vendor.client().chat(asking(File(CHART.data, media_type="video/mp4\r\nx-added: 1")))
    assert vendor.read == [[]] and not vendor.file_requests


@pytest.mark.parametrize("policy", ["trim", "compact"])
async def test_a_shortened_history_has_no_citation_of_a_document_that_is_cut(mode, policy):
    vendor = FileVendor(ANTHROPIC)
    client = vendor.client(on_overflow=policy, on_unsupported="adjust")
    cited = {"type": "page_location", "document_index": 0, "start_page_number": 3, "end_page_number": 5}
    answer = {"role": "assistant", "content": [{"type": "text", "text": "Five.", "citations": [cited]}]}
    history = [*asking(), ChatMessage("assistant", "Of what?"), *asking(REPORT, "word " * 40_000), answer]
    history += [*asking(), answer, *asking("word " * 5000)]
    reply = await mode(client.chat, history, max_context_tokens=57_000)
    assert vendor.read == ([[REPORT.data], []] if policy == "compact" else [[]])  # the summary's request comes first
    assert b"Five." in vendor.requests[-1].content and b"page_location" not in vendor.requests[-1].content
    later = str(client.prepare([*history, reply.message, *asking()]).body)  # only a summary stays in the history
    assert "Five." in later and ("page_location" in later) == (policy == "trim")


def test_a_repaired_request_keeps_its_references():
    vendor = FileVendor(CHAT)
    vendor.before = lambda request: (
        refusal(400, "Unsupported parameter: 'seed'") if b'"seed"' in request.content else None
    )
    vendor.client(on_unsupported="adjust").chat(asking(REPORT), seed=1)
    assert vendor.read == [[REPORT.data]] and len(vendor.uploaded) == 1


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (405, 1), (501, 1), (400, 2), (503, 6)])
async def test_the_bytes_go_inline_when_the_upload_fails(vendor, mode, waits, caplog, status, requests):
    vendor.before = on_files(refusal(status, "No, key-of-the-tests."))
    client = vendor.client()
    for _ in range(2):
        await mode(client.chat, asking(REPORT))
    assert REPORT.base64.encode() in vendor.requests[-1].content and len(vendor.file_requests) == requests
    assert ("its upload failed" in caplog.text) == (requests > 1) and "key-of-the-tests" not in caplog.text


def test_gemini_is_given_time_within_the_deadline():
    vendor = FileVendor(GEMINI)
    client, vendor.states = vendor.client(), ["PROCESSING"]
    with pytest.raises(APITimeoutError):
        client.chat(asking(REPORT), deadline=0.15)
    client.chat(asking(REPORT))
    assert [request.method for request in vendor.file_requests] == ["POST", "POST", "GET"]
    assert {request.url.host for request in vendor.requests} == {"vendor.test"}


def test_a_file_that_gemini_cannot_process_goes_inline_and_can_be_deleted(waits):
    vendor = FileVendor(GEMINI)
    client, vendor.states = vendor.client(), ["PROCESSING", "FAILED"]
    client.chat(asking(REPORT))
    assert vendor.read == [[]] and client.delete_uploads() == 1


def test_each_key_has_its_own_upload(vendor):
    key = ["first"]
    client = vendor.client(api_key=lambda: key[0])
    for key[0] in ("first", "second", "first"):
        client.chat(asking(REPORT))
    assert len(vendor.uploaded) == 2


def test_a_key_that_is_renewed_for_an_upload_serves_the_chat(vendor):
    keys = iter(["stale", "fresh"])
    vendor.before = lambda request: refusal(401) if "stale" in str(request.headers.raw) else None
    vendor.client(api_key=lambda: next(keys), max_retries=0).chat(asking(REPORT))
    assert len(vendor.uploaded) == 1 and vendor.read == [[REPORT.data]]


def test_the_cache_answers_before_any_upload_and_shares_the_ids(vendor):
    cache = ResponseCache(store := Store())
    first = vendor.client(response_cache=cache)
    first.chat(asking(REPORT))
    assert vendor.client(response_cache=cache, api_key="another").chat(asking(REPORT)).cached
    second = vendor.client(response_cache=cache)
    second.chat(asking(REPORT), sample=1)
    assert len(vendor.uploaded) == 1 and "key-of-the-tests" not in str(store)
    assert (second.delete_uploads(), first.delete_uploads()) == (0, 1)
    second.chat(asking(REPORT), sample=2)
    assert vendor.read == 3 * [[REPORT.data]]


def test_the_cache_knows_a_large_file_by_its_content():
    client = FileVendor(ANTHROPIC).client(response_cache=ResponseCache(Store()))
    first, second = (asking(File(REPORT.data.ljust(100_000) + end)) for end in (b"1", b"2"))
    histories = first, second, load_messages(dump_messages(first))
    assert [client.chat(history).cached for history in histories] == [False, False, True]


def test_an_upload_in_a_cache_of_version_1_is_found(monkeypatch):
    sample = json.loads((Path(__file__).parents[1] / "samples" / "cache-uploads-v1.json").read_text())
    monkeypatch.setattr(time, "time", lambda: 1_800_000_001)
    vendor = FileVendor(ANTHROPIC)
    vendor.files["stored1"] = REPORT.data
    vendor.client(response_cache=ResponseCache(Store(sample))).chat(asking(REPORT))
    assert vendor.read == [[REPORT.data]] and not vendor.uploaded


@pytest.mark.parametrize("others", ["fallbacks", "replicas"])
async def test_another_provider_gets_its_own_upload_and_no_id_that_the_caller_wrote(mode, others):
    first, second = FileVendor(RESPONSES), FileVendor(RESPONSES, "second")
    first.before = on_chats(refusal(503))
    client = first.client(max_retries=0, **{others: [second.client("azure/gpt-6.2-sol", on_unsupported="adjust")]})
    written = {"type": "input_file", "file_id": "file-own"}
    reply = await mode(client.chat, asking(REPORT, written))
    assert b"file-own" in first.requests[-1].content and b"file-own" not in second.requests[-1].content
    assert second.read == [[REPORT.data]] and [each.code for each in reply.adjustments] == ["part_replaced"]
    assert form_of(second.requests[0])["purpose"][0] == b"assistants"
    assert await mode(client.delete_uploads) == 2 and first.files == second.files == {}


def test_no_id_is_kept_in_a_citation():
    reply = FileVendor(ANTHROPIC).client().chat(asking(REPORT), citations=True)
    assert reply.citations[0].pages == (3, 4) and "stored" not in dump_messages([reply.message])


async def test_a_deletion_that_fails_can_be_repeated(vendor, mode):
    client = vendor.client(upload_over=None, max_retries=0)
    client.with_options(upload_over=OVER).chat(asking(REPORT, File(REPORT.data + b"."), File(REPORT.data + b"..")))
    lost, refused, _ = vendor.files
    del vendor.files[lost]
    vendor.before = lambda request: refusal(500) if request.url.path.endswith(refused) else None
    with pytest.raises(LlmError):
        await mode(client.delete_uploads)
    assert list(vendor.files) == [refused]
    vendor.before = lambda request: None
    assert [await mode(client.delete_uploads) for _ in range(2)] == [1, 0]


def test_a_fake_client_and_a_pickled_one_take_the_setting():
    fake = FakeClient("Five.", provider="anthropic", upload_over=OVER)
    assert fake.chat(asking(REPORT)).text == "Five." and fake.delete_uploads() == 0
    assert pickle.loads(pickle.dumps(Client("anthropic", upload_over=OVER))).delete_uploads() == 0


@pytest.mark.parametrize("value", [-1, "1MB", True, 1.5])
def test_a_wrong_size_is_refused(value):
    with pytest.raises(ConfigurationError, match="upload_over"):
        Client("anthropic", upload_over=value)


@pytest.mark.parametrize("stream", [False, True])
def test_an_sdk_gets_uploads_and_no_id(stream):
    vendor = FileVendor(ANTHROPIC)
    sdk = anthropic.Anthropic(api_key="unused", http_client=http_client(vendor.client()))
    source = {"type": "base64", "media_type": "application/pdf", "data": REPORT.base64}
    document = {"type": "document", "source": source, "citations": {"enabled": True}}
    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": [document]}]}
    answer = list(sdk.messages.create(**request, stream=True)) if stream else sdk.messages.create(**request)
    assert vendor.read == [[REPORT.data]] and "page_location" in str(answer) and "stored" not in str(answer)


@pytest.mark.parametrize("stream", [False, True])
def test_an_sdk_gets_no_annotation_with_the_id_of_an_upload(stream):
    def cite(request):
        cited = [{"type": "file_citation", "file_id": id, "filename": "a", "index": 0} for id in (*vendor.files, "own")]
        body, (*events, last) = Reply("Five.").body(RESPONSES), Reply("Five.").events(RESPONSES)
        item = body["output"][0]
        item["content"][0]["annotations"] = cited
        events += [
            {"type": "response.output_text.annotation.added", "output_index": 0, "annotation": cited[0]},
            {"type": "response.content_part.done", "output_index": 0, "part": item["content"][0]},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            last | {"response": body},
        ]
        return httpx.Response(200, content=sse(events)) if stream else httpx.Response(200, json=body)

    vendor = FileVendor(RESPONSES)
    vendor.before = lambda request: on_chats(cite(request))(request)
    sdk = openai.OpenAI(api_key="unused", http_client=http_client(vendor.client()))
    part = {"type": "input_file", "filename": "a.pdf", "file_data": f"data:application/pdf;base64,{REPORT.base64}"}
    answer = sdk.responses.create(model="m", input=[{"role": "user", "content": [part]}], stream=stream)
    shown = str(list(answer) if stream else answer)
    assert vendor.uploaded and "file_id='own'" in shown and "stored" not in shown


async def test_a_map_and_a_run_upload_once(vendor):
    client = vendor.client(rate_limit=RateLimit(concurrency=1))
    assert [reply.text for _, reply in client.map(4 * [asking(REPORT)])] == 4 * ["Five."]
    await client.arun(asking(REPORT))
    assert len(vendor.uploaded) == 1 and vendor.read == 5 * [[REPORT.data]]


def test_a_missing_file_that_the_caller_named_is_an_error():
    vendor = FileVendor(ANTHROPIC)
    with pytest.raises(LlmError) as raised:
        vendor.client().chat(asking(REPORT, {"type": "document", "source": {"type": "file", "file_id": "stored7"}}))
    assert "stored7" in raised.value.hint and len(vendor.uploaded) == 1


def test_only_the_uploaded_image_that_is_refused_becomes_a_note():
    vendor, bad = FileVendor(ANTHROPIC), Image(CHART.data[:-1])

    def refuse(request):
        holds_it = any(data == bad.data and id.encode() in request.content for id, data in vendor.files.items())
        return refusal(400, "messages.0.content.1.image: Could not process image") if holds_it else None

    vendor.before = refuse
    vendor.client(on_unsupported="adjust").chat([*asking(CHART, bad), ChatMessage("assistant", "Five."), *asking()])
    assert vendor.read == [[CHART.data]]


def test_a_name_is_made_safe():
    vendor = FileVendor(ANTHROPIC)
    vendor.client().chat(asking(File(REPORT.data, filename='a/"b"\r\n' + "c" * 300)))
    assert form_of(vendor.requests[0])["file"][1] == "a__b___" + "c" * 193 + ".pdf"


def upload_with_sdk(vendor, data):
    def relay(request):
        own = httpx.Request(
            request.method, str(request.url), headers=list(request.headers.items()), content=request.read()
        )
        return httpx2.Response(200, json=vendor.answer(own).json())

    file, key = ("report.pdf", data, "application/pdf"), "key-of-the-tests"
    http = httpx.Client(transport=httpx.MockTransport(vendor.answer))
    if vendor.wire == ANTHROPIC:
        http = httpx2.Client(transport=httpx2.MockTransport(relay))
        sdk = anthropic.Anthropic(api_key=key, base_url="https://vendor.test", http_client=http)
        sdk.files.upload(file=file, expires_in_seconds=TWO_DAYS)
    elif vendor.wire == GEMINI:
        genai = pytest.importorskip("google.genai", reason="google-genai needs Python 3.11")
        sdk = genai.Client(api_key=key, http_options={"base_url": "https://vendor.test", "httpx_client": http})
        sdk.files.upload(file=io.BytesIO(data), config={"mime_type": file[2], "display_name": file[0]})
    else:
        expiry = {"anchor": "created_at", "seconds": TWO_DAYS}
        sdk = openai.OpenAI(api_key=key, base_url=vendor.url, http_client=http)
        sdk.files.create(file=file, purpose="user_data", expires_after=expiry)


def essentials(request):
    kind = request.headers["content-type"].partition(";")[0]
    headers = {name: value for name, value in request.headers.items() if name.startswith("x-goog-upload")}
    is_start = headers.get("x-goog-upload-command") == "start"
    body = form_of(request) if "form" in kind else json.loads(request.content) if is_start else hash(request.content)
    return request.method, request.url.raw_path, kind, headers, body


def test_an_upload_is_what_the_vendors_sdk_sends(vendor):
    data = REPORT.data.ljust(9 << 20 if vendor.wire == GEMINI else 0)
    upload_with_sdk(theirs := FileVendor(vendor.wire), data)
    vendor.client().chat(asking(File(data, filename="report.pdf")))
    assert list(map(essentials, vendor.file_requests)) == list(map(essentials, theirs.requests))
