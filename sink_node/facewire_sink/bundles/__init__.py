"""The bundles (models and codec) that the sink stores and distributes to nodes."""
