"""The classifier that identifies faces, on the sink and on a node in local mode."""
