"""CompreFace's routes over the sink's own services, so that its clients need only a new URL and key."""
