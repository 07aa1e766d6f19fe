"""Linear algebra on matrices too large to copy."""
