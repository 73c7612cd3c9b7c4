"""A tool loop by hand, for when `run` decides too much: `python -m examples.tool_loop`."""

from llmbridge import ChatMessage, Client, ToolCall


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"It is 21 degrees and sunny in {city}."


def answer(call: ToolCall) -> ChatMessage:
    if call.error:
        return call.result(call.error, is_error=True)
    if call.name != "get_weather" or call.arguments.keys() != {"city"}:
        return call.result("The only tool is get_weather(city).", is_error=True)
    return call.result(get_weather(**call.arguments))


def ask(client: Client, question: str, max_steps: int = 5) -> str:
    history = [ChatMessage("user", question)]
    for _ in range(max_steps):
        reply = client.chat(history, tools=[get_weather])
        if reply.stop_reason != "tool_calls":
            return reply.text
        history += [reply.message, *map(answer, reply.tool_calls)]
    raise RuntimeError(f"the model still wants tools after {max_steps} steps")


if __name__ == "__main__":
    print(ask(Client(), "What is the weather in Paris?"))
