"""What llmbridge costs its caller: `python -m benchmarks` for speed, `python -m benchmarks.soak` for leaks."""
