"""What `llmbridge.web` adds to the cost of a streamed run."""
