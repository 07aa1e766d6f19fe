"""Use cases that span several packages. Each API route calls one of them."""
