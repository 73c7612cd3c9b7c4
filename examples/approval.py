"""An agent that asks before it acts: `python -m examples.approval`."""

from collections.abc import Callable

from llmbridge import Client, ToolCall, dump_messages, load_messages, tool


@tool(needs_approval=True)
def book_hotel(city: str) -> str:
    """Book a hotel room in a city."""
    return f"Room 21 is booked in {city}."


def assist(client: Client, request: str, approve: Callable[[ToolCall], bool]) -> str:
    result = client.run(request, tools=[book_hotel])
    while result.status == "needs_approval":
        # This string is the whole paused run. It could wait in a database, and go on with another provider.
        saved = dump_messages(result.messages)
        approvals = {call.id: approve(call) for call in result.pending}
        result = client.run(load_messages(saved), tools=[book_hotel], approvals=approvals)
    return result.text


def ask_the_user(call: ToolCall) -> bool:
    return input(f"Run {call.name} with {call.arguments!r}? [y/N] ").strip().lower() in ("y", "yes")


if __name__ == "__main__":
    print(assist(Client(), "Book a hotel in Paris.", ask_the_user))
