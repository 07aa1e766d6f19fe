"""Generates the client's models and operations from the sink's OpenAPI schema. Run it with `python -m`."""
