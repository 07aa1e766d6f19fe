"""Receives nodes' messages, matches their sightings and logs them as events."""
