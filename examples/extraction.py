"""Text to a validated pydantic model: `python -m examples.extraction`."""

from pydantic import BaseModel

from llmbridge import ChatResponse, Client


class Person(BaseModel):
    name: str
    age: int


def extract(client: Client, text: str) -> ChatResponse[Person]:
    return client.chat(f"{text}\n\nGive this person's name and age.", response_format=Person, output_retries=1)


if __name__ == "__main__":
    print(repr(extract(Client(), "Alice is 30 years old.").parsed))
