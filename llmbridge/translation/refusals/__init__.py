"""From a server's refusal to the rules that would have avoided it. It is loaded at the first refusal."""
