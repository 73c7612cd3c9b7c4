"""A reply, its events or an error, written as a server of one protocol would send them."""

from ...values.base import ANTHROPIC, CHAT, RESPONSES
from .anthropic import AnthropicWriter
from .base import Writer
from .openai_chat import ChatWriter
from .openai_responses import ResponsesWriter

WRITERS: dict[str, type[Writer]] = {CHAT: ChatWriter, RESPONSES: ResponsesWriter, ANTHROPIC: AnthropicWriter}
