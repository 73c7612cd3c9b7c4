"""Stand-ins for providers, written from the vendors' formats and sharing no code with llmbridge."""
