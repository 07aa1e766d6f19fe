"""Delivering events and alerts to webhooks."""
