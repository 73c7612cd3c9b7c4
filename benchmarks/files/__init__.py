"""What `upload_over` saves in a conversation about a large file."""
