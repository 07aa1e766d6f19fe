"""Detects conditions that need an operator's attention, and raises alerts."""
