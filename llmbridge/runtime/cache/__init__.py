"""The store behind `response_cache`. A client that has none loads nothing of it."""
