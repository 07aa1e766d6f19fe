"""Pushing events and alerts to other systems. Each one reads the log, so none can delay ingest."""
