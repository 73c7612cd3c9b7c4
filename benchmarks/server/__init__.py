"""A loopback model server for the four wires, in a process of its own so that its CPU time is not the client's."""
