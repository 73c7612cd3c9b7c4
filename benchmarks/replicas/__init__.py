"""One job over three replicas, each with a limit that the client is not told."""
