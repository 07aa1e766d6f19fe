"""Learning the built-in projection from a teacher's embedding."""
