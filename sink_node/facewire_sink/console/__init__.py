"""The operator's console: its pages, and the services that only it needs."""
