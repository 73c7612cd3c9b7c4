"""One module for each library that is measured, each with a `connect(wire, origin)` that gives a `Contender`."""
