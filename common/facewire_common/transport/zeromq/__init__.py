"""The ZeroMQ transport: DEALER and ROUTER sockets, encrypted with CURVE."""
