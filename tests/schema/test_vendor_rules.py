"""Each preset gets schemas in a form that its vendor takes."""

import json
import math

import pydantic
import pytest

from llmbridge import ChatMessage, Tool, ToolCall
from tests.support.mocks import codes, prepared
from tests.support.schemas import objects, schema_of_tool
from tests.support.wires import CHAT, Reply


class City(pydantic.BaseModel):
    """A place where people live."""

    districts: int


def tool_with(rule):
    return Tool("t", "T.", {"type": "object", "properties": {"a": rule}})


@pytest.mark.parametrize(
    "target, written, sent, code",
    [
        ("openai/gpt-4.1", {"type": "array"}, {"type": "array", "items": {}}, "schema_reshaped"),
        ("openai-responses", {"type": "array"}, {"type": "array", "items": {}}, "schema_reshaped"),
        ("openrouter/openai/gpt-4.1", {"type": "array"}, {"type": "array", "items": {}}, "schema_reshaped"),
        ("openai/gpt-4.1", {"pattern": r"\p{L}"}, {"description": r'(pattern: "\\p{L}")'}, "schema_relaxed"),
        ("anthropic", {"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}, "schema_reshaped"),
        ("anthropic", {"items": [{"type": "string"}]}, {"prefixItems": [{"type": "string"}]}, "schema_reshaped"),
        ("anthropic", {"type": "STRING"}, {"type": "string"}, "schema_reshaped"),
        ("groq/m", {"required": ["b"]}, {"required": ["b"], "properties": {"b": {}}}, "schema_reshaped"),
        ("mistral/m", {"$id": "a", "type": "string"}, {"type": "string"}, "schema_reshaped"),
        ("moonshot/m", {"enum": ["a"]}, {"type": "string", "enum": ["a"]}, "schema_reshaped"),
        ("xai/m", {"type": "object"}, {"type": "object", "additionalProperties": True}, "schema_reshaped"),
        ("cerebras/m", True, {}, "schema_reshaped"),
        ("llamacpp/m", {"maxLength": 5000}, {"description": "(maxLength: 5000)"}, "schema_relaxed"),
        ("lmstudio/m", {"pattern": "a"}, {"description": '(pattern: "a")'}, "schema_relaxed"),
        ("ollama/m", {"minimum": 1}, {"minimum": 1, "description": "(minimum: 1)"}, None),
        ("gemini", {"type": "array"}, {"type": "array"}, None),
    ],
)
def test_a_tool_is_fitted_to_its_vendor(target, written, sent, code):
    request = prepared(target, tools=[tool_with(written)])
    assert schema_of_tool(request.body)["properties"]["a"] == sent
    assert codes(request) == ([code] if code else [])


def test_a_schema_that_needs_nothing_goes_as_written(wire):
    schema = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}}}
    request = prepared(wire, tools=[Tool("t", "T.", schema)])
    assert json.dumps(schema_of_tool(request.body)) == json.dumps(schema) and not request.adjustments


def test_a_reference_to_a_property_moves_into_defs_where_only_those_are_taken():
    schema = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}}}
    request = prepared("moonshot/m", tools=[Tool("t", "T.", schema)])
    sent = schema_of_tool(request.body)
    assert (sent["properties"]["b"], sent["$defs"]) == ({"$ref": "#/$defs/a"}, {"a": {"type": "string"}})
    assert codes(request) == ["schema_reshaped"]


@pytest.mark.parametrize("target, sent", [(CHAT, {}), ("deepseek", {"type": "object", "properties": {}})])
def test_empty_parameters_are_filled_only_where_they_are_refused(target, sent):
    written = {"type": "function", "function": {"name": "t", "parameters": {}}}
    assert schema_of_tool(prepared(target, tools=[written]).body) == sent


def test_an_infinite_default_is_told_in_words(wire):
    def search(most: float = math.inf) -> None:
        """Search."""

    sent = schema_of_tool(prepared(wire, tools=[search]).body)
    assert sent["properties"]["most"] == {"type": "number", "description": "(default: Infinity)"}


@pytest.mark.parametrize("strict", [None, True])
def test_moonshot_gets_references_with_nothing_beside_them(strict):
    schema = {"properties": {"a": {"$ref": "#/$defs/C", "description": "Where to go."}}}
    tool = Tool("t", "T.", schema | {"$defs": {"C": City.model_json_schema()}}, strict=strict)
    sent = schema_of_tool(prepared("moonshot/kimi-k3", tools=[tool]).body)
    assert {len(each) for each in objects(sent) if "$ref" in each} == {1}
    assert "Where to go." in json.dumps(sent) and "districts" in json.dumps(sent)


@pytest.mark.parametrize("name", ["_hidden", "3d_view"])
def test_moonshot_gets_tool_names_that_begin_with_a_letter(server, name):
    call = ToolCall("call_1", name)
    history = [ChatMessage("user", "Go."), ChatMessage("assistant", tool_calls=[call]), call.result("ok")]
    body = prepared("moonshot/m", history, tools=[Tool(name)]).body
    [sent] = {each["name"] for each in objects(body) if "name" in each}
    client = server.script(Reply(calls=[("call_2", sent, {})])).client("moonshot/m")
    assert sent[0].isalpha() and client.chat(history, tools=[Tool(name)]).tool_calls[0].name == name


@pytest.mark.parametrize(
    "target, kind, is_told",
    [
        ("zai/glm-5.3", "json_object", True),
        ("groq/llama-3.3-70b-versatile", "json_object", True),
        ("groq/openai/gpt-oss-120b", "json_schema", False),
        ("together/m", "json_schema", True),
        ("fireworks/m", "json_schema", True),
        ("openrouter/z-ai/glm-5.3", "json_schema", True),
    ],
)
def test_the_output_schema_reaches_the_model(target, kind, is_told):
    body = prepared(target, response_format=City).body
    assert (body["response_format"]["type"], "districts" in json.dumps(body["messages"])) == (kind, is_told)


def test_mistral_is_told_the_schema_when_there_are_tools():
    body = prepared("mistral/m", response_format=City, tools=[Tool("t")]).body
    assert "response_format" not in body and "districts" in json.dumps(body["messages"])


def test_anthropics_limit_on_strict_tools_is_over_the_whole_request():
    tools = [Tool(f"t{index}", strict=True) for index in range(21)]
    request = prepared("anthropic", tools=tools)
    assert [each.path for each in request.adjustments] == ["tools[20].strict"]
