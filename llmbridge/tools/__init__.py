"""Tools: what users define, and how functions and vendors' dicts become them."""
