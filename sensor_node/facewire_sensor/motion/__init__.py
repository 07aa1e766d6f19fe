"""Motion on packed bits: Larkin's block search, and the gate that keeps a sensor idle in front of a still scene."""
