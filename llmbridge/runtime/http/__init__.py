"""HTTP: a request, its exchange, and the connections that carry it."""
