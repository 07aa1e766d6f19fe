"""The node's side of the link, which runs in a thread of its own."""
