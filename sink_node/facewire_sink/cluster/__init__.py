"""Keeping several sinks on one PostgreSQL database consistent."""
