"""A model on a cloud is called at the right address, in the right envelope, with the same history."""

import json
import pickle
from decimal import Decimal

import boto3
import pytest

from llmbridge import (
    Client,
    ConfigurationError,
    Image,
    InvalidRequestError,
    UnsupportedError,
    dump_messages,
    load_messages,
)
from tests.support.clouds import CLAUDE, CLAUDE_ON_BEDROCK, GEMINI_MODEL, aws_error
from tests.support.command import llmbridge
from tests.support.server import KEY, refuse
from tests.support.wires import ANTHROPIC, GEMINI, SIGNATURES, Reply

BEDROCK, VERTEX = f"bedrock/{CLAUDE_ON_BEDROCK}", f"vertex/{CLAUDE}"
CLAUDES = [f"anthropic/{CLAUDE}", BEDROCK, VERTEX, "foundry/my-deployment"]
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123"
HELLO = {"role": "user", "content": "Hello."}
TOOLS = [{"name": "look", "input_schema": {"type": "object"}}]


def at(cloud, name, **arguments):
    return Client(name, **{"base_url": cloud.url, "api_key": KEY, "max_retries": 0} | arguments)


def url(name, **arguments):
    return Client(name, **arguments).prepare("Hello.").url


def test_the_region_is_the_given_one_then_the_sessions_the_variables_and_the_profiles(monkeypatch, tmp_path):
    def host(**arguments):
        return url(BEDROCK, **arguments).split("/")[2].removeprefix("bedrock-runtime.")

    with pytest.raises(ConfigurationError, match="AWS_REGION or AWS_DEFAULT_REGION, or pass region="):
        host()
    (tmp_path / "config").write_text("[default]\nregion = ap-south-1\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_REGION", " ")
    assert host() == host(api_key=KEY) == host(credentials=str) == "ap-south-1.amazonaws.com"
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-west-2")
    assert host() == "us-west-2.amazonaws.com"
    monkeypatch.setenv("AWS_REGION", "eu-west-1\r\n")
    assert host() == host(credentials=boto3.Session()) == "eu-west-1.amazonaws.com"
    session = boto3.Session(region_name="ca-central-1")
    assert host(credentials=session) == "ca-central-1.amazonaws.com"
    assert host(credentials=session, region=" CN-North-1 ") == "cn-north-1.amazonaws.com.cn"


def test_on_vertex_each_family_reads_its_own_vendors_variables(monkeypatch):
    with pytest.raises(ConfigurationError, match="GOOGLE_CLOUD_PROJECT"):
        url(VERTEX)
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme")
    assert url(VERTEX).startswith("https://aiplatform.googleapis.com/v1/projects/acme/locations/global/")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "other")
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", "http://gateway/v1")
    client = Client(VERTEX)
    assert client.prepare("Hello.").url.startswith("http://gateway/v1/projects/other/locations/us-east5/")
    for_gemini = client.prepare("Hello.", model=GEMINI_MODEL).url
    assert for_gemini.startswith("https://aiplatform.googleapis.com/v1beta1/projects/acme/locations/global/")


def test_an_express_key_yields_to_a_project_unless_it_is_given(monkeypatch):
    name = f"vertex/{GEMINI_MODEL}"
    express = f"https://aiplatform.googleapis.com/v1beta1/publishers/google/models/{GEMINI_MODEL}:generateContent"
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    assert url(name) == express
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme")
    assert "/projects/acme/" in url(name)
    assert url(name, api_key=KEY) == express
    assert url(name, api_key=KEY, region="europe-west4").startswith("https://europe-west4-")


def test_a_key_in_the_environment_yields_to_a_location_and_never_serves_claude(monkeypatch):
    name = f"vertex/{GEMINI_MODEL}"
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    with pytest.raises(ConfigurationError, match="no project"):
        url(VERTEX)
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    assert url(name, api_key=KEY).startswith("https://aiplatform.googleapis.com/")
    for target, arguments in [(name, {}), (VERTEX, {"api_key": KEY})]:
        with pytest.raises(ConfigurationError, match="no project"):
            url(target, **arguments)


def test_foundry_is_found_by_its_resource(monkeypatch):
    with pytest.raises(ConfigurationError, match="ANTHROPIC_FOUNDRY_RESOURCE"):
        url("foundry/large")
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "acme")
    assert url("foundry/large") == "https://acme.services.ai.azure.com/anthropic/v1/messages"


@pytest.mark.parametrize(
    "name, arguments, words",
    [
        (BEDROCK, {"region": "us-east-1.example/"}, "region must be a name"),
        (BEDROCK, {"region": 1}, "region must be a string"),
        (BEDROCK, {"project": "acme"}, "bedrock takes no project"),
        ("anthropic", {"region": "eu"}, "anthropic takes no region"),
        (BEDROCK, {"credentials": KEY}, "a boto3 or botocore session, or a function"),
        (VERTEX, {"credentials": {"private_key": KEY}}, "google-auth credentials"),
        ("anthropic", {"credentials": KEY}, "must be a function"),
        (VERTEX, {"credentials": str, "api_key": KEY}, "not both"),
    ],
)
def test_a_wrong_argument_is_named(name, arguments, words):
    with pytest.raises(ConfigurationError, match=words) as raised:
        Client(name, **arguments)
    assert KEY not in str(raised.value)


def test_a_model_or_a_project_cannot_change_the_route():
    assert url("vertex/a?b#c", project="d/e").endswith(
        "/projects/d%2Fe/locations/global/publishers/google/models/a%3Fb%23c:generateContent"
    )
    with pytest.raises(InvalidRequestError, match="model"):
        url("vertex/publishers/../../x", project="acme")


async def test_base_model_chooses_the_wire_the_profile_and_the_price(cloud, mode):
    client = pickle.loads(pickle.dumps(at(cloud, "bedrock", model=ARN, base_model=CLAUDE_ON_BEDROCK)))
    assert (client.protocol, client.profile.context_window) == (ANTHROPIC, 1_000_000)
    assert client.with_options(model="claude-haiku-4-5").profile.context_window == 200_000
    assert Client("azure/large", base_model="gpt-6.2-sol").protocol == "openai-responses"
    pytest.importorskip("genai_prices")
    regional = (await mode(client.chat, "Hello.")).cost()
    everywhere = (await mode(client.chat, "Hello.", model="global.anthropic.claude-sonnet-4-6")).cost()
    assert regional == everywhere * Decimal("1.1") > 0


@pytest.mark.parametrize("name, version", [(BEDROCK, "bedrock-2023-05-31"), (VERTEX, "vertex-2023-10-16")])
def test_the_envelope_asks_for_no_beta_and_marks_a_block_for_the_cache(cloud, name, version):
    request = at(cloud, name).prepare("Hello.", cache=True, max_tokens=9)
    marked = {"type": "text", "text": "Hello.", "cache_control": {"type": "ephemeral"}}
    turns = [{"role": "user", "content": [marked]}]
    assert request.body == {"anthropic_version": version, "max_tokens": 9, "messages": turns}
    assert "anthropic-beta" not in request.headers


async def test_on_bedrock_the_remedy_for_stale_thinking_goes_in_the_body(cloud, mode):
    cloud.script(aws_error(400, "ValidationException", "The block is bound to a different conversation."), "ok")
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "c2Vh"}, {"type": "text", "text": "High."}]
    ask = {"role": "user", "content": "Hello."}
    history = [ask, {"role": "assistant", "content": blocks}, ask]
    await mode(at(cloud, BEDROCK, headers={"anthropic-beta": "own"}).chat, history)
    assert cloud.requests[1].body["anthropic_beta"] == ["own", "thinking-binding-controls-2026-08-01"]
    assert "anthropic-beta" not in cloud.requests[1].headers


@pytest.mark.parametrize("name", [BEDROCK, VERTEX])
def test_an_attachment_that_a_cloud_cannot_fetch_is_reported(cloud, name):
    by_id = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    history = [{"role": "user", "content": [Image(url="https://example.com/cat.png"), by_id]}]
    request = at(cloud, name, on_unsupported="adjust").prepare(history)
    assert [block["type"] for block in request.body["messages"][0]["content"]] == ["text", "text"]
    assert {adjustment.code for adjustment in request.adjustments} == {"part_replaced"}


@pytest.mark.parametrize("writer", CLAUDES)
async def test_signed_reasoning_moves_between_anthropic_and_the_clouds(cloud, mode, writer):
    cloud.script(Reply(thinking="Hm.", calls=[("call_1", "look", {})]))
    reply = await mode(at(cloud, writer).stream, "Hello.", tools=TOOLS, on_delta=str)
    stored = dump_messages([HELLO, reply.message, reply.tool_calls[0].result("Seen.")])
    for reader in CLAUDES:
        request = at(cloud, reader).prepare(load_messages(stored), tools=TOOLS)
        thought = {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURES[ANTHROPIC]}
        assert request.body["messages"][1]["content"][0] == thought and not request.adjustments
    for_gemini = at(cloud, f"vertex/{GEMINI_MODEL}").prepare(load_messages(stored), tools=TOOLS)
    assert SIGNATURES[ANTHROPIC] not in json.dumps(for_gemini.body)


def test_other_vendor_data_stays_where_it_was_made(cloud):
    searched = Reply("Found.").body(ANTHROPIC)
    searched["content"].insert(0, {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}})
    cloud.script(searched, Reply("Hi.", thinking="Hm."))
    cases = [("anthropic", BEDROCK, "srvtoolu_1"), ("gemini", f"vertex/{GEMINI_MODEL}", SIGNATURES[GEMINI])]
    for writer, reader, mark in cases:
        history = [HELLO, at(cloud, writer).chat([HELLO]).message, HELLO]
        assert mark in json.dumps(at(cloud, writer).prepare(history).body)
        assert mark not in json.dumps(at(cloud, reader).prepare(history).body)


async def test_a_second_region_is_a_fallback_that_rests_apart(cloud, mode, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIATEST")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    cloud.script(aws_error(429, "ThrottlingException", "Too many tokens, please wait."), "ok")
    east, west = (at(cloud, BEDROCK, api_key=None, region=region) for region in ("us-east-1", "us-west-2"))
    client = east.with_options(fallbacks=[west])
    assert [error.error_type for error in (await mode(client.chat, "Hello.")).failures] == ["rate_limit"]
    await mode(client.chat, "Hello.")
    regions = [request.headers["authorization"].split("/")[2] for request in cloud.requests]
    assert regions == ["us-east-1", "us-west-2", "us-west-2"]


async def test_each_cloud_lists_its_models(cloud, mode):
    cloud.script(
        {"modelSummaries": [{"modelId": "amazon.nova"}]},
        {"inferenceProfileSummaries": [{"inferenceProfileId": "us.amazon.nova"}], "nextToken": "a+b="},
        {"inferenceProfileSummaries": [{"type": "APPLICATION", "inferenceProfileArn": ARN}]},
        {"publisherModels": [{"name": f"publishers/google/models/{GEMINI_MODEL}"}]},
        {"publisherModels": [{"name": f"publishers/anthropic/models/{CLAUDE}"}]},
    )
    assert await mode(at(cloud, BEDROCK).list_models) == ["amazon.nova", "us.amazon.nova", ARN]
    assert await mode(at(cloud, "vertex", api_key=lambda: KEY).list_models) == [GEMINI_MODEL, CLAUDE]
    assert [request.path for request in cloud.requests] == [
        *("/foundation-models", "/inference-profiles", "/inference-profiles?nextToken=a%2Bb%3D"),
        *("/v1beta1/publishers/google/models", "/v1beta1/publishers/anthropic/models"),
    ]
    with pytest.raises(UnsupportedError, match="no list"):
        await mode(at(cloud, "foundry").list_models)


def test_the_command_takes_a_region_a_project_and_a_base_model():
    flags = "--region", "eu", "--project", "acme", "--base-model", CLAUDE
    status, shown, _ = llmbridge("chat", "-p", "vertex/tuned", *flags, "--dry-run", "Hello.")
    assert status == 0 and "/projects/acme/locations/eu/publishers/anthropic/models/tuned:" in shown


def test_doctor_skips_the_list_on_foundry_and_names_what_a_cloud_lacks(cloud):
    on_foundry = "doctor", "-p", "foundry/large", "--base-url", cloud.url
    status, shown, _ = llmbridge(*on_foundry)
    assert (status, len(cloud.requests)) == (0, 1) and "ok   reachability" in shown
    cloud.script(refuse(401))
    assert "FAIL key" in llmbridge(*on_foundry)[1]
    assert "AWS_REGION" in llmbridge("doctor", "-p", BEDROCK)[1]
    shown = llmbridge("doctor", "-p", VERTEX, "--base-url", cloud.url)[1]
    assert "GOOGLE_CLOUD_PROJECT" in shown and "GOOGLE_APPLICATION_CREDENTIALS" in shown
