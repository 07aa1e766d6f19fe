"""API tokens and console login codes."""
