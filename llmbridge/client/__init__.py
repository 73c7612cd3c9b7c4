"""Joins translation to waiting."""

from .client import Client as Client
