"""`facewire demo`."""
