"""JSON Schema: walking it, checking values against it, and fitting it to a vendor's subset."""
