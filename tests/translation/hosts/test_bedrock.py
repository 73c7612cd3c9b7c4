"""A prompt for Bedrock goes to the host that botocore would choose, under the guardrail that was asked for."""

import json

import botocore.session
import httpx
import pytest

from llmbridge import Client, ConfigurationError, InvalidRequestError
from tests.support.clouds import CLAUDE_ON_BEDROCK, is_signed_by
from tests.support.frames import chunk_frames
from tests.support.server import KEY
from tests.support.wires import ANTHROPIC, Reply

CLAUDE, NOVA = f"bedrock/{CLAUDE_ON_BEDROCK}", "bedrock/amazon.nova-pro-v1:0"
ARN = f"arn:aws:bedrock:eu-west-1:123456789012:inference-profile/{CLAUDE_ON_BEDROCK}"
GUARDRAIL = {"guardrailIdentifier": "gr1", "guardrailVersion": "2", "trace": "enabled"}
BLOCK = {"amazon-bedrock-guardrailAction": "INTERVENED"}
SERVICES = "services = own\n[services own]\nbedrock_runtime =\n  endpoint_url = https://service.example\n"


@pytest.fixture
def profile(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return lambda text: (tmp_path / "config").write_text(f"[default]\n{text}")


def at(cloud, name=CLAUDE):
    return Client(name, base_url=cloud.url, api_key=KEY, on_unsupported="adjust")


@pytest.mark.parametrize(
    "region, variables, settings",
    [
        ("us-east-1", {"USE_FIPS_ENDPOINT": "True"}, "use_dualstack_endpoint = true"),
        ("us-east-1", {"USE_FIPS_ENDPOINT": "false"}, "use_fips_endpoint = true"),
        ("eusc-de-east-1", {}, ""),
        ("us-isob-east-1", {}, "use_fips_endpoint = true"),
        ("cn-north-1", {"USE_DUALSTACK_ENDPOINT": "true"}, ""),
        ("us-east-1", {"ENDPOINT_URL": "https://all.example"}, SERVICES),
        ("us-east-1", {"ENDPOINT_URL": "https://all.example", "ENDPOINT_URL_BEDROCK": "https://list.example"}, ""),
        ("us-east-1", {"ENDPOINT_URL_BEDROCK_RUNTIME": "https://run.example"}, ""),
        ("us-east-1", {}, f"endpoint_url = https://all.example\n{SERVICES}"),
        ("us-east-1", {"ENDPOINT_URL": "https://all.example", "IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}, SERVICES),
        ("us-east-1", {"ENDPOINT_URL": "https://all.example"}, "ignore_configured_endpoint_urls = true"),
    ],
)
def test_the_hosts_are_botocores(monkeypatch, profile, region, variables, settings):
    profile(settings)
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    hosts = []
    transport = httpx.MockTransport(lambda request: hosts.append(request.url.host) or httpx.Response(200, json={}))
    client = Client(CLAUDE, region=region, api_key=KEY, http_client=httpx.Client(transport=transport))
    client.list_models()
    session = botocore.session.Session()
    session.set_credentials("AKIATEST", KEY)
    runtime, listing = (
        session.create_client(name, region).meta.endpoint_url for name in ("bedrock-runtime", "bedrock")
    )
    assert client.prepare("Hello.").url.startswith(f"{runtime}/model/") and f"https://{hosts[0]}" == listing


@pytest.mark.parametrize("region", ["us-east-1", None])
def test_a_map_goes_to_the_profiles_address(cloud, profile, region):
    profile(f"region = us-east-1\nendpoint_url = {cloud.url}")
    ((_, reply),) = Client(CLAUDE, region=region, api_key=KEY, max_retries=0).map(["Hello."])
    assert reply.text == "ok"


async def test_an_arn_has_its_own_region(cloud, mode, monkeypatch):
    for name, value in {"REGION": "us-east-1", "ACCESS_KEY_ID": "AKIATEST", "SECRET_ACCESS_KEY": KEY}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert Client("bedrock", model=ARN).prepare("Hello.").url.startswith("https://bedrock-runtime.eu-west-1.")
    client = Client(CLAUDE, base_url=cloud.url)
    await mode(client.chat, "Hello.", model=ARN)
    await mode(client.chat, "Hello.")
    assert is_signed_by(cloud.requests[0], KEY, "eu-west-1") and is_signed_by(cloud.requests[1], KEY, "us-east-1")
    with pytest.raises(ConfigurationError, match="ARN is in eu-west-1, but region= is us-east-1"):
        Client("bedrock", model=ARN, region="us-east-1")


@pytest.mark.parametrize("name", ["bedrock", "bedrock-converse"])
async def test_converses_options_reach_claude_as_headers(cloud, mode, name):
    fields = {"guardrailConfig": GUARDRAIL, "serviceTier": {"type": "flex"}, "projectIdentifier": "p1"}
    fields |= {"performanceConfig": {"latency": "optimized"}, "requestMetadata": {"team": "é\n"}}
    reply = await mode(at(cloud).chat, "Hello.", provider_options={name: fields})
    (request,) = cloud.requests
    assert {name[15:]: value for name, value in request.headers.items() if name.startswith("x-amzn-bedrock-")} == {
        "guardrailidentifier": "gr1",
        "guardrailversion": "2",
        "trace": "ENABLED",
        "service-tier": "flex",
        "projectidentifier": "p1",
        "performanceconfig-latency": "optimized",
        "request-metadata": json.dumps({"team": "é\n"}),
    }
    assert not fields.keys() & request.body.keys() and not reply.adjustments


def test_what_invoke_cannot_take_is_reported_or_refused(cloud):
    def prepared(**fields):
        return at(cloud).prepare("Hello.", provider_options={"bedrock-converse": fields})

    lost = prepared(promptVariables={}, guardrailConfig=GUARDRAIL | {"streamProcessingMode": "async"}).adjustments
    assert [each.path.split(".")[-1] for each in lost if each.lossy] == ["promptVariables", "streamProcessingMode"]
    for guardrail in ("gr1", {"guardrailId": "gr1"}):
        with pytest.raises(InvalidRequestError, match="guardrailConfig"):
            prepared(guardrailConfig=guardrail)


def test_a_guardrail_under_the_clouds_name_guards_a_client_that_is_named_for_converse():
    client = Client("bedrock-converse", model=NOVA, region="us-east-1")
    request = client.prepare("Hello.", provider_options={"bedrock": {"guardrailConfig": GUARDRAIL}})
    assert request.body["guardrailConfig"] == GUARDRAIL and not request.adjustments


def test_a_guardrail_in_headers_guards_converse_too(cloud):
    headers = {f"X-Amzn-Bedrock-{name}": value for name, value in (GUARDRAIL | {"trace": "ENABLED"}).items()}
    assert at(cloud, NOVA).prepare("Hello.", headers=headers).body["guardrailConfig"] == GUARDRAIL


@pytest.mark.parametrize("where", ["body", "message", "message_delta", "message_stop"])
@pytest.mark.parametrize(
    "actions, reason", [([], "content_filter"), (["ANONYMIZED"], "stop"), (["ANONYMIZED", "BLOCKED"], "content_filter")]
)
async def test_a_block_is_filtered_and_masking_is_not(cloud, mode, where, actions, reason):
    reply, mark = (
        Reply("Sorry."),
        BLOCK | ({"amazon-bedrock-trace": [{"action": each} for each in actions]} if actions else {}),
    )
    if where == "body":
        answer = await mode(at(cloud.script(reply.body(ANTHROPIC) | mark)).chat, "Hello.")
    else:
        events = list(reply.events(ANTHROPIC))
        next(each for each in (events[0]["message"], *events) if each["type"] == where).update(mark)
        cloud.script(lambda exchange: exchange.stream([chunk_frames(events)]))
        answer = await mode(at(cloud).stream, "Hello.", on_delta=str)
    assert (answer.stop_reason, answer.text) == (reason, "Sorry.")
