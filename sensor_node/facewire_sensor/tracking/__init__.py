"""From video frames to visits: detection, tracking, selection of the best looks, and re-identification."""
