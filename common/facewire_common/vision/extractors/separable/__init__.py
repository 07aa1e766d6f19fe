"""An 8-bit form of embedders that are a chain of depthwise separable convolutions, as SFace is."""
