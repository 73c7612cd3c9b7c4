"""The keys and entries of the response cache. `runtime/cache` has the stores that hold them."""
