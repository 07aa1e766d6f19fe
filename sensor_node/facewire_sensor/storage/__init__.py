"""What a node keeps on disk: queued sightings, persistent state and downloaded blobs."""
