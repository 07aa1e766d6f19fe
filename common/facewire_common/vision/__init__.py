"""Face detection, alignment and feature extraction."""
