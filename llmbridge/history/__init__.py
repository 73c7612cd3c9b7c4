"""From what a caller holds to a history that one target accepts."""
