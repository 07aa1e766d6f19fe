"""The `facewire` entry point, and the output helpers that all commands use."""
