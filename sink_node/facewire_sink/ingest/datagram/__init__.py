"""Receives datagrams, whichever link carried them."""
