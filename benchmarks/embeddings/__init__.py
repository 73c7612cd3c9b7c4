"""The CPU time, memory and duration of embedding many texts."""
