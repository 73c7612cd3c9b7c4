"""Tables of endpoints and models. Outside this package, no code compares a vendor's or a model's name."""
