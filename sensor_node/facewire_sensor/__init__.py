"""The camera node: capture, analyse, code, queue and send."""
