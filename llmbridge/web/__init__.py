"""Puts a run behind a chat page, over Vercel's UI message stream or AG-UI. It depends on no web framework."""

from .ag_ui import AgUi
from .ai_sdk import AiSdk

__all__ = ["AgUi", "AiSdk"]
