"""Feature extractors: from an aligned face crop to a vector."""
