"""Applying the sink's plan: which files to download, and the models and encoders to use."""
