"""Finding, decoding and encoding image files."""
