"""What a response cache costs: a hit, a miss, and many rows."""
