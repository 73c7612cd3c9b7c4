"""Work of many requests: `map`, live or in batches, its estimate, and `embed`. A plain call loads none of it."""
