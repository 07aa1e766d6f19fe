"""Sockets that carry protocol messages between a node and the sink."""
