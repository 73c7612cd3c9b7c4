"""Windows and output limits from the generated table."""

import pytest

from llmbridge import ChatMessage, Client, ModelProfile, Summary
from tests.project.test_surface import modules_loaded_by

NOVA = "amazon.nova-pro-v1:0"


@pytest.mark.parametrize("model", [NOVA, f"us.{NOVA}", f"arn:aws:bedrock:us-east-1::foundation-model/{NOVA}"])
def test_a_model_with_no_row_of_ours_has_its_limits(model):
    profile = Client("bedrock", model=model, region="us-east-1").profile
    assert (profile.context_window, profile.max_output_tokens) == (300_000, 10_000)


def test_a_deployment_has_the_limits_of_its_base_model():
    assert Client("bedrock/ours", base_model=NOVA, region="us-east-1").profile.context_window == 300_000


def test_a_hand_written_limit_wins():
    assert Client("openrouter/openai/gpt-6.2-sol").profile.context_window == 922_000
    own = Client(f"bedrock/{NOVA}", region="us-east-1", profile=ModelProfile(context_window=5)).profile
    assert (own.context_window, own.max_output_tokens) == (5, 10_000)


def test_a_local_server_has_no_listed_window():
    assert Client("ollama/llama2:7b").profile.context_window is None


def test_a_listed_limit_never_shortens_a_reply():
    client = Client(f"bedrock/{NOVA}", region="us-east-1")
    asked = client.profile.max_output_tokens * 2
    assert client.prepare("Hello.", max_tokens=asked).body["inferenceConfig"]["maxTokens"] == asked


def test_a_history_is_compacted_before_it_overflows_a_listed_window(server):
    client = server.client("moonshot", model="moonshot-v1-8k", on_overflow="compact", on_unsupported="adjust")
    turns = [ChatMessage("user", "word " * 400), ChatMessage("assistant", "Yes.")] * 14
    assert isinstance(client.chat([*turns, ChatMessage("user", "And now?")]).message.parts[0], Summary)


def test_a_plain_call_does_not_load_the_table(server):
    client = f"import llmbridge; client = llmbridge.Client('mistral/m', base_url={server.url!r})"
    assert "llmbridge.catalog.model_limits" not in modules_loaded_by(f"{client}; client.chat('Hi.', max_tokens=9)")
    assert "llmbridge.catalog.model_limits" in modules_loaded_by(f"{client}; client.profile")
