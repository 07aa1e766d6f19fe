"""The built-in face detector: small networks that run from link and neuron tables in fixed point."""
