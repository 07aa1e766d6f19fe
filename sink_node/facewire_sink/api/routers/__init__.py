"""One router for each group of REST routes."""
