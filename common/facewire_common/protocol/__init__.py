"""The messages between a node and the sink, and their serialisation. Nothing here does I/O."""
