"""The sink's state for each node: its key, settings, plan and telemetry."""
