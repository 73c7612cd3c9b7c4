"""The same code on every wire: `make demo`. With LLMBRIDGE_PROVIDER set it uses that, and else a local model."""

import os
import sys

from llmbridge import ChatMessage, Client, LlmError

from .local_model import LocalModelError, ollama

WIRES = ("ollama", "openai-chat", "openai-responses", "anthropic")
WEATHER = "What is the weather in Paris?"


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    print(f"  get_weather({city!r})")
    return f"It is 21 degrees and sunny in {city}."


def show(text: str) -> None:
    print(text, end="", flush=True)


def tour(client: Client) -> None:
    print(f"\n{client.provider}")
    for question, tools in (("What is the capital of France?", []), (WEATHER, [get_weather])):
        print(f"> {question}")
        client.run(question, tools=tools, on_delta=show)
        print()


def move(asks: Client, answers: Client, goes_on: Client) -> None:
    """One history, with a change of provider between a tool call and its result."""
    print(f"\none conversation, three wires\n> {WEATHER}")
    history = [ChatMessage("user", WEATHER)]
    history.append(asks.chat(history, tools=[get_weather]).message)
    print(f"[{asks.provider}] asks for a tool")
    for call in history[-1].tool_calls:
        history.append(call.result(get_weather(**call.arguments)))

    history.append(answers.chat(history, tools=[get_weather]).message)
    print(f"[{answers.provider}] {history[-1].content}")

    history.append(ChatMessage("user", "What is the weather in Rome?"))
    print(f"> {history[-1].content}")
    print(f"[{goes_on.provider}] {goes_on.run(history, tools=[get_weather]).text}")


def main() -> None:
    if os.environ.get("LLMBRIDGE_PROVIDER", "").strip():
        tour(Client())
        return
    with ollama() as server:
        clients = [
            Client(wire, model=server.model, base_url=server.base_url(wire), api_key=server.api_key) for wire in WIRES
        ]
        for client in clients:
            tour(client)
        move(clients[0], *clients[-2:])


if __name__ == "__main__":
    try:
        main()
    except LlmError as error:
        sys.exit(f"error: {error}\nhint: {error.hint}")
    except LocalModelError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
