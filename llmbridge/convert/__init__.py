"""Conversion between wire formats, as pure functions, for a project that keeps its own HTTP code."""

from .detection import detect
from .request import Converted, request
from .response import astream, response, stream

__all__ = ["Converted", "astream", "detect", "request", "response", "stream"]
