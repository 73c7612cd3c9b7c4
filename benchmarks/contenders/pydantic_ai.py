"""pydantic-ai's direct model API. It takes no dicts, so its own messages are built beforehand."""

from importlib import import_module
from typing import Any

from pydantic_ai import direct, messages
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from benchmarks.contenders.base import Contender
from benchmarks.inputs import call_of, functions_of
from benchmarks.orders import TOOL_NAME, Reply
from benchmarks.wires import API_KEY, MAX_TOKENS, Json

CLASSES = {
    "openai-chat": ("openai", "OpenAIChatModel", "OpenAIProvider"),
    "openai-responses": ("openai", "OpenAIResponsesModel", "OpenAIProvider"),
    "anthropic": ("anthropic", "AnthropicModel", "AnthropicProvider"),
    "gemini": ("google", "GoogleModel", "GoogleProvider"),
}


def make_message(message: Json) -> Any:
    role, content = message["role"], message["content"]
    if "tool_calls" in message:
        call_id, name, arguments = call_of(message)
        return messages.ModelResponse([messages.ToolCallPart(name, arguments, call_id)])
    if role == "assistant":
        return messages.ModelResponse([messages.TextPart(content)])
    if role == "tool":
        return messages.ModelRequest([messages.ToolReturnPart(TOOL_NAME, content, message["tool_call_id"])])
    part = messages.SystemPromptPart if role == "system" else messages.UserPromptPart
    return messages.ModelRequest([part(content)])


def make_tool(name: str, description: str, parameters: Json) -> Any:
    return ToolDefinition(name=name, description=description, parameters_json_schema=parameters)


def read_reply(reply: Any) -> Reply:
    return reply.text or "", reply.tool_calls[0].args_as_dict() if reply.tool_calls else None


class PydanticAi(Contender):
    def __init__(self, wire: str, origin: str) -> None:
        super().__init__(wire, origin)
        module, model_name, provider_name = CLASSES[wire]
        model = getattr(import_module(f"pydantic_ai.models.{module}"), model_name)
        provider = getattr(import_module(f"pydantic_ai.providers.{module}"), provider_name)
        self.client = model(self.model, provider=provider(api_key=API_KEY, base_url=self.url))

    def prepare(self, request: Json) -> Json:
        tools = [make_tool(**function) for function in functions_of(request)]
        return {
            "messages": [make_message(message) for message in request["messages"]],
            "model_settings": {"max_tokens": MAX_TOKENS},
            "model_request_parameters": ModelRequestParameters(function_tools=tools),
        }

    async def achat(self, request: Json) -> Reply:
        return read_reply(await direct.model_request(self.client, **request))

    async def astream(self, request: Json) -> Reply:
        async with direct.model_request_stream(self.client, **request) as stream:
            async for _ in stream:
                pass
            return read_reply(stream.get())


connect = PydanticAi
