"""A rule changes a request as it says, adds to the other rules, and belongs to its row whatever that is named."""

import copy
import pickle

import pytest

from llmbridge import (
    ChatMessage,
    Client,
    ConfigurationError,
    File,
    Image,
    ModelProfile,
    Provider,
    TextDelta,
    Tool,
    ToolCall,
)
from llmbridge.catalog.presets import PRESETS
from llmbridge.catalog.rule_set import RuleSet
from llmbridge.catalog.rules import (
    AllowValues,
    ClampOption,
    DropField,
    DropOption,
    DropVendorField,
    FillField,
    LimitCallIds,
    LimitOutput,
    LimitSchema,
    LimitToolChoice,
    LimitToolNames,
    ReasoningOff,
    RefusePart,
    RenameField,
    RequireHistory,
    SetProfileField,
    SystemMessages,
)
from llmbridge.translation.target import Endpoint, Target
from tests.support.histories import PDF, PNG
from tests.support.mocks import codes
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, WIRES, Reply

URL = "https://llm.test/v1"
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "code": {"type": "string", "pattern": r"\p{L}\d+", "maxLength": 5000, "format": "uri"},
        "list": {"type": "array", "minItems": 1},
        "any": True,
    },
    "required": ["code", "unlisted"],
}
TOOLS = [Tool("1st", "File a note.", SCHEMA)]
CALLED = [
    ChatMessage("user", "Tides?"),
    ChatMessage("assistant", tool_calls=[ToolCall("call_" + "7" * 40, "tide")]),
    ChatMessage("tool", "High.", tool_call_id="call_" + "7" * 40),
]
THOUGHT = [
    {"role": "user", "content": "Tides?"},
    {"role": "assistant", "content": "High.", "reasoning_content": "Hm.", "mood": "calm"},
    {"role": "user", "content": "When?"},
]


def prepared(rules, messages="Hello.", wire=CHAT, **options):
    client = Client(Provider("acme", wire, URL, rules=rules), model="m", on_unsupported="adjust")
    return client.prepare(messages, **options)


def turns(*roles):
    return [ChatMessage(role, str(index)) for index, role in enumerate(roles)]


def target_of(provider, model="m", headers=None):
    return Target(Endpoint(provider.replace(region_env=()), URL, None), model, None, headers)


@pytest.mark.parametrize("name", PRESETS)
def test_a_renamed_preset_keeps_all_its_rules(name):
    row = PRESETS[name]
    arguments = {"base_url": URL, "api_key": "key", "on_unsupported": "adjust"}
    arguments |= {"region": "us-east-1"} if row.region_env else {}
    arguments |= {"project": "p"} if row.project_env else {}
    for model in ("m", "gpt-oss-20b", "claude-sonnet-4-5", "z-ai/glm-5", "moonshotai/kimi-k3"):
        own, renamed = (Client(each, model=model, **arguments) for each in (row, row.replace(name="mine")))
        for options in ({"tools": TOOLS}, {"response_format": SCHEMA}, {"tools": TOOLS, "response_format": SCHEMA}):
            expected, request = own.prepare(CALLED, **options), renamed.prepare(CALLED, **options)
            assert (request.body, codes(request)) == (expected.body, codes(expected))
        first, second = (target_of(each, model).rules for each in (row, row.replace(name="mine")))
        assert all(getattr(first, slot) == getattr(second, slot) for slot in RuleSet.__slots__)


@pytest.mark.parametrize(
    "gateway, model",
    [
        (Provider("gate", vendor="xai"), "m"),
        (Provider("xai"), "m"),
        (Provider("gate", routes_by_prefix=True), "x-ai/m"),
    ],
)
def test_a_gateway_gets_the_schema_rules_of_the_vendor_behind_it(gateway, model):
    through, direct = (
        Client(each, model=model, base_url=URL, on_unsupported="adjust").prepare("Hello.", tools=TOOLS).body["tools"]
        for each in (gateway, "xai")
    )
    assert through == direct != prepared([], tools=TOOLS).body["tools"]


@pytest.mark.parametrize(
    "rule, options, field, sent",
    [
        (DropOption("seed"), {"seed": 1}, "seed", None),
        (DropOption("temperature", unless_within=(1, 1)), {"temperature": 0.2}, "temperature", None),
        (DropOption("top_p", "with_temperature"), {"temperature": 1, "top_p": 0.5}, "top_p", None),
        (DropOption("seed", "with_tools"), {"seed": 1, "tools": [Tool("t", "", {})]}, "seed", None),
        (DropOption("stop", "blank"), {"stop": ["\n", "END"]}, "stop", ["END"]),
        (ClampOption("max_tokens", 100), {"max_tokens": 500}, "max_tokens", 100),
        (ClampOption("top_k", 40), {"top_k": 50}, "top_k", 40),
        (ClampOption("logprobs", 5), {"logprobs": 9}, "top_logprobs", 5),
        (AllowValues("reasoning", {"low", "high"}), {"reasoning": "max"}, "reasoning_effort", "high"),
        (ReasoningOff("not_streamed"), {"reasoning": "low"}, "reasoning_effort", "none"),
        (LimitToolChoice("required"), {"tools": [Tool("t", "", {})], "tool_choice": "required"}, "tool_choice", "auto"),
        (DropField("seed"), {"seed": 1}, "seed", None),
    ],
)
def test_a_rule_that_changes_an_option_says_so(rule, options, field, sent):
    request = prepared([rule], **options)
    assert request.body.get(field) == sent != prepared([], **options).body[field]
    assert [each.lossy for each in request.adjustments] == [True]


def test_a_conditional_rule_leaves_other_requests_alone():
    rules = [
        DropOption("temperature", unless_within=(1, 1)),
        DropOption("seed", "with_tools"),
        DropOption("stop", "blank"),
    ]
    options = {"temperature": 1, "seed": 3, "stop": ["END"]}
    request = prepared(rules, **options)
    assert (request.body, request.adjustments) == (prepared([], **options).body, [])


def test_a_field_moves_to_a_nested_path_on_any_wire():
    rule = RenameField("generationConfig.maxOutputTokens", "generationConfig.limits.output")
    request = prepared([rule], wire=GEMINI, max_tokens=9, seed=1)
    assert request.body["generationConfig"] == {"seed": 1, "limits": {"output": 9}}
    assert [(each.code, each.lossy) for each in request.adjustments] == [("field_renamed", False)]


def test_a_field_is_dropped_from_each_item_and_the_callers_dicts_stay_whole():
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}, "eager": True} for name in "ab"]
    written = copy.deepcopy(tools)
    request = prepared([DropField("tools.*.eager", lossy=False), DropField("tools.*.absent")], tools=tools)
    assert [sorted(tool) for tool in request.body["tools"]] == [["function", "type"]] * 2
    assert [(each.path, each.lossy) for each in request.adjustments] == [("tools.*.eager", False)]
    assert tools == written


def test_provider_options_are_sent_as_written():
    rules = [DropField("store"), RenameField("max_tokens", "limit", quiet=True)]
    request = prepared(rules, max_tokens=5, provider_options={"acme": {"store": False, "limit": None, "max_tokens": 7}})
    assert request.body.items() >= {"store": False, "max_tokens": 7}.items()
    assert "limit" not in request.body
    assert not request.adjustments


def test_a_field_that_an_sdk_passes_on_obeys_the_rules(server):
    openai = pytest.importorskip("openai")
    from llmbridge import sdk

    client = server.client(Provider("acme", rules=[DropField("store", lossy=False)]), model="m")
    api = openai.OpenAI(api_key="unused", base_url=server.url, http_client=sdk.http_client(client))
    api.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi."}], store=True, user="ann")
    assert server.requests[0].body["user"] == "ann"
    assert "store" not in server.requests[0].body


def test_a_profiles_rules_add_to_the_built_in_ones():
    rules = [DropOption("seed"), ClampOption("stop", 9), RenameField("max_completion_tokens", "max_tokens")]
    client = Client("openai-chat/gpt-4o", profile=ModelProfile(rules=rules), on_unsupported="adjust")
    request = client.prepare("Hello.", seed=1, top_k=3, stop=list("abcde"), max_tokens=50)
    assert {name: value for name, value in request.body.items() if name not in ("model", "messages")} == {
        "stop": list("abcd"),
        "max_tokens": 50,
    }
    assert codes(request).count("field_renamed") == 1


@pytest.mark.parametrize("wire", WIRES)
def test_a_model_without_system_messages_gets_alternating_turns(wire):
    rules = [SystemMessages("none"), RequireHistory("user_first"), RequireHistory("alternating")]
    request = prepared(rules, turns("system", "user", "assistant", "assistant", "user"), wire)
    plain = [
        ChatMessage("user", "<system>\n0\n</system>\n\n1"),
        ChatMessage("assistant", "2\n\n3"),
        ChatMessage("user", "4"),
    ]
    assert request.body == prepared([], plain, wire).body
    assert codes(request) == ["system_as_user", "turns_merged", "turns_merged"]


def test_rules_for_ids_and_names_narrow_the_wires_own():
    rules = [LimitCallIds(40), LimitCallIds(12), LimitToolNames(r"\D.*")]
    body = prepared(rules, CALLED, tools=[Tool("1st", "", {}), Tool("a b", "", {})]).body
    assert len(body["messages"][1]["tool_calls"][0]["id"]) == len(body["messages"][2]["tool_call_id"]) == 12
    assert [tool["function"]["name"][:4] for tool in body["tools"]] == ["t1st", "a_b_"]


def test_vendor_state_is_left_out_or_supplied():
    def assistant(*rules):
        return prepared(rules, THOUGHT).body["messages"][1]

    assert assistant().keys() - assistant(RefusePart("reasoning")).keys() == {"reasoning_content"}
    assert assistant().keys() - assistant(DropVendorField("mood")).keys() == {"mood"}
    assert assistant(RefusePart("reasoning"), FillField("reasoning_content", ""))["reasoning_content"] == ""


@pytest.mark.parametrize("wire", WIRES)
def test_a_refused_attachment_becomes_a_note(wire):
    history = [ChatMessage("user", ["Look.", Image(PNG), File(PDF)])]
    assert codes(prepared([RefusePart("file"), AllowValues("image_type", [])], history, wire)) == ["part_replaced"] * 2


def test_schema_rules_add_to_one_another():
    rules = [
        LimitSchema("tools", refused=["format"]),
        LimitSchema("both", max_count=99),
        LimitSchema("output", refused=["type"]),
    ]
    code = prepared(rules, tools=TOOLS).body["tools"][0]["function"]["parameters"]["properties"]["code"]
    assert sorted(code) == ["description", "pattern", "type"]


def test_a_rule_corrects_how_the_model_spells_reasoning():
    body = prepared([SetProfileField("thinking", "adaptive")], wire=ANTHROPIC, reasoning="high").body
    assert (body["thinking"]["type"], body["output_config"]) == ("adaptive", {"effort": "high"})


@pytest.mark.parametrize("feature, tools", [("stream", []), ("tool_stream", [Tool("t", "", {})])])
async def test_a_target_that_cannot_stream_is_asked_plainly(server, mode, feature, tools):
    client = server.script(Reply("High.")).client(Provider("acme", rules=[LimitOutput(feature)]), model="m")
    events = []
    await mode.read(client, "Tides?", lambda event, stream: events.append(event), tools=tools)
    assert [event.text for event in events if isinstance(event, TextDelta)] == ["High."]
    assert "stream" not in server.requests[0].body


def test_added_rules_hold_for_one_model_and_leave_the_first_target_as_it_was():
    first = target_of(PRESETS["groq"], headers={"x-team": "tides"})
    second = first.with_rules([DropOption("seed")]).with_rules([DropOption("top_p"), DropOption("seed")])
    assert second.rules.refused_options - first.rules.refused_options == {"seed", "top_p"}
    assert second.rules.refused_options > first.rules.refused_options
    assert second.headers == first.headers
    assert second.with_rules([DropOption("seed")]) is second
    assert second.for_call(None, {"x-team": "moons"}).rules is second.rules
    assert "seed" in pickle.loads(pickle.dumps(second)).rules.refused_options
    assert "seed" not in second.for_call("other", None).rules.refused_options


def test_equal_rules_are_one_however_they_are_written():
    same = {DropOption("seed"), DropOption(name="seed", when="always"), pickle.loads(pickle.dumps(DropOption("seed")))}
    assert same == {DropOption("seed")}
    assert len({FillField("a", {"b": 1}), FillField("a", {"b": 1}), FillField("a", {"b": 2})}) == 2
    assert AllowValues("reasoning", ["low"]) == AllowValues("reasoning", {"low"})
    assert RefusePart("file") != DropVendorField("file")


@pytest.mark.parametrize(
    "make, named",
    [
        (lambda: DropOption("sede"), "one of temperature"),
        (lambda: DropOption("cache", "reasoning"), "one of temperature"),
        (lambda: SystemMessages("one"), "one of 'no_developer'"),
        (lambda: ClampOption("stop", 1.5), "whole number"),
        (lambda: AllowValues("reasoning", "low"), "values must be"),
        (lambda: DropField("tools.*"), "ends with a name"),
        (lambda: RenameField("tools.*.a", "b"), "a name at each step"),
        (lambda: Provider("acme", rules=DropOption("seed")), "a list of rules"),
        (lambda: ModelProfile(rules=["seed"]), "a list of rules"),
        (lambda: ModelProfile(refuses=["min_p", "temprature"]), "Did you mean 'temperature'"),
        (lambda: ModelProfile(efforts=["minimal", "High"]), "Did you mean 'high'"),
        (lambda: ModelProfile(schema_output="json"), "schema_output must be one of 'native'"),
        (lambda: ModelProfile(forced_tool=False), "forced_tool must be one of 'always'"),
        (lambda: ModelProfile(json_mode="no"), "json_mode must be True or False"),
        (lambda: ModelProfile(max_output_tokens=-1), "max_output_tokens must be a whole number"),
        (lambda: AllowValues("reasoning", ["medum"]), "Did you mean 'medium'"),
        (lambda: ClampOption("temperature", 0, 1), "most is below least"),
        (lambda: prepared([LimitToolNames("(")]), "not a regular expression"),
        (lambda: prepared([LimitSchema("tools", ["mend"])], tools=TOOLS), "no repair 'mend'"),
    ],
)
def test_a_malformed_rule_is_refused_by_its_cause(make, named):
    with pytest.raises(ConfigurationError, match=named):
        make()
