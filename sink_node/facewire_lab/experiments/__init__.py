"""Datasets, splits and evaluation protocols of the lab's experiments."""
