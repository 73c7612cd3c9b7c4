"""Shows whether memory, sockets, threads or tasks grow over many calls, some of which go wrong."""
