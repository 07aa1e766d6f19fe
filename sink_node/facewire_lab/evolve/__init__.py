"""Training of the built-in face detector."""
